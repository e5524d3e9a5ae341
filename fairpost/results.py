"""What the functions return: a policy, and the result of a fit or of `apply`."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from fairpost.commands.apply.options import ApplyOptions
from fairpost.commands.export.options import DecidingOptions
from fairpost.errors import FairpostError, Status
from fairpost.options.keywords import taking
from fairpost.options.kinds import Data, FileName

if TYPE_CHECKING:
    from fairpost.pipeline.delivery import Finished
    from fairpost.policies.policy import PolicyDefinition
    from fairpost.reports.report import Report


Unseen = Literal["refuse", "pooled"] | None


@dataclass(frozen=True)
class Explanation:
    """A row's decision, and what decided it."""

    decision: Any
    reasons: tuple[str, ...]  # as `--explain` writes them
    moves: dict[str, float]  # what each column added under a learned correction, largest first


@dataclass(frozen=True, repr=False)
class Policy:
    """A fitted policy, to apply, save or print."""

    definition: PolicyDefinition
    _routes: dict[Any, Callable[[Any], Any]] = field(
        default_factory=dict, init=False, compare=False
    )

    @classmethod
    def load(cls, path: FileName) -> Policy:
        from fairpost.policies import storage

        return cls(storage.load(_path(path)))

    def save(self, path: FileName) -> None:
        from fairpost.policies import storage
        from fairpost.tables.write.staging import Staging

        with Staging() as staging:
            staging.file(_path(path)).write(storage.dumps(self.definition))
            staging.commit()

    @taking(ApplyOptions)
    def apply(self, data: Data, options: ApplyOptions) -> Result:
        """Decide the rows of a path or a table."""
        from fairpost.commands.apply import run

        return Result(run.apply(self.definition, data, options))

    def decide(
        self, row: Mapping[Any, Any], *, unseen: Unseen = None, allow_drift: bool = False
    ) -> Any:
        """The decision that `apply` gives the row, whose keys are column names."""
        return self._route("decider", unseen, allow_drift)(row)

    def explain(
        self, row: Mapping[Any, Any], *, unseen: Unseen = None, allow_drift: bool = False
    ) -> Explanation:
        """The row's decision with its reasons."""
        return Explanation(*self._route("explainer", unseen, allow_drift)(row))

    def _route(self, name: str, unseen: Unseen, allow_drift: bool) -> Callable[[Any], Any]:
        """Threads that race here each make the same function."""
        if (key := (name, unseen, allow_drift)) not in self._routes:
            from fairpost.policies.routes import row

            options = DecidingOptions(unseen=unseen, allow_drift=allow_drift)
            make = getattr(row, name)
            self._routes[key] = make(self.definition, options.unseen, options.allow_drift)
        return self._routes[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return Policy, (self.definition,)

    def __repr__(self) -> str:
        from fairpost.commands.show import run

        return str(run.show(self.definition))


@dataclass(frozen=True, repr=False)
class Result:
    """The report, the policy and the decided rows of a fit or of `apply`."""

    _finished: Finished

    @property
    def status(self) -> Status:
        return self._finished.status

    @property
    def report(self) -> Report:
        return self._finished.report()

    @property
    def policy(self) -> Policy:
        if self._finished.policy is None:
            raise FairpostError(f"there is no policy. {self.report.findings[0]}")
        return Policy(self._finished.policy)

    @property
    def rows(self) -> Any:
        """The decided rows as a table of the input's kind, where no output was named."""
        if self.status != Status.OK:
            raise FairpostError(f"no rows were decided. {self.report.findings[0]}")
        if self._finished.rows is None:
            raise FairpostError("rows are kept in memory only for a table. Pass output=FILE.")
        return self._finished.rows

    def __bool__(self) -> bool:
        return self.status == Status.OK

    def __repr__(self) -> str:
        return str(self.report)

    def _repr_html_(self) -> str:
        return self.report._repr_html_()


def _path(path: object) -> str:
    if not isinstance(path, str | os.PathLike):
        raise FairpostError(
            f"a policy's path cannot be of type {type(path).__name__}. Give a path."
        )
    return os.fspath(path)
