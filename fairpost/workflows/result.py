"""What a workflow returns."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

from fairpost.errors import FairpostError, Status
from fairpost.policies import policy, storage
from fairpost.reports.model import Report
from fairpost.tables.write.staging import Staging


@dataclass(frozen=True, repr=False)
class Policy:
    """A fitted policy, to apply, save or print."""

    definition: policy.Policy

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Policy:
        return cls(storage.load(os.fspath(path)))

    def save(self, path: str | os.PathLike[str]) -> None:
        with Staging() as staging:
            staging.file(os.fspath(path)).write(storage.dumps(self.definition))
            staging.commit()

    def apply(self, data: Any, **options: Any) -> Result:
        """Decide new rows. The keywords are the options of `fairpost apply`."""
        from fairpost.workflows.apply import apply

        return apply(self, data, **options)

    def __repr__(self) -> str:
        from fairpost.workflows.show import show

        return str(show(self))


@dataclass(frozen=True, repr=False)
class Result:
    """The report, the policy and the decided rows of a fit or of `apply`."""

    report: Report
    _policy: policy.Policy | None
    _rows: Any

    @property
    def status(self) -> Status:
        return self.report.status

    @property
    def policy(self) -> Policy:
        if self._policy is None:
            raise FairpostError(f"there is no policy. {self.report.findings[0]}")
        return Policy(self._policy)

    @property
    def rows(self) -> Any:
        """The decided rows as a table of the input's kind, where no output was named."""
        if self.status != Status.OK:
            raise FairpostError(f"no rows were decided. {self.report.findings[0]}")
        if self._rows is None:
            raise FairpostError("rows are kept in memory only for a table. Pass output=FILE.")
        return self._rows

    def __repr__(self) -> str:
        return str(self.report)

    def _repr_html_(self) -> str:
        return self.report._repr_html_()
