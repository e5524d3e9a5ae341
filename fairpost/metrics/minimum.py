"""When a group is too small to compare."""

from __future__ import annotations

import math
from typing import Protocol

from fairpost.frozen import frozen


class _Stated(Protocol):
    @property
    def min_group_size(self) -> int: ...
    @property
    def min_group_share(self) -> float: ...


@frozen
class GroupMinimum:
    """A group is compared only if it reaches both. Both count rows, whatever their weights."""

    size: int = 0
    share: float = 0.0  # of all the rows that were counted

    @classmethod
    def of(cls, stated: _Stated) -> GroupMinimum:
        """Reads a command's options, or a policy."""
        return cls(stated.min_group_size, stated.min_group_share)

    def rows(self, total: int) -> int:
        """The fewest rows of a compared group, among `total` rows."""
        # A group of exactly the share is compared, though 0.07 * 100 is a little over 7.
        return max(self.size, math.ceil(self.share * total * (1 - 1e-12)))

    def option(self, total: int) -> str:
        """The option that sets `rows`, for a message."""
        return "--min-group-share" if self.rows(total) > self.size else "--min-group-size"


NO_MINIMUM = GroupMinimum()
