"""The findings, tables and charts of a `prepend` fit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairpost.methods.prepend.counting import Counted
from fairpost.methods.prepend.fit import Fit
from fairpost.methods.prepend.solver.contest import divide
from fairpost.methods.prepend.solver.decision_list import Ranking
from fairpost.methods.prepend.solver.groups import EVERYONE
from fairpost.methods.prepend.stratification import Excess, held_out_excess, mean_figure
from fairpost.methods.prepend.task import Task
from fairpost.metrics.language import Expression, Metric
from fairpost.policies.membership import in_words
from fairpost.reports.audit import Audit
from fairpost.reports.cells import cell_text, number, plural
from fairpost.reports.model import Bars, Cell, Fact, Section, Table
from fairpost.tables.arrays import Floats

_GROUPS_SHOWN = 10
_RULES_DRAWN = 30
_RECALL_DROP = 0.05


@dataclass(frozen=True)
class Account:
    counted: Counted
    task: Task
    fit: Fit
    level: float

    @property
    def start(self) -> int:
        """The candidate that the fit is compared with."""
        return self.counted.contest.start if self.task.own is None else self.task.own

    @cached_property
    def cell_loss(self) -> Floats:
        return self.fit.predictor.cell_loss(self.counted.contest)

    @property
    def loss(self) -> float:
        return float(self.cell_loss.sum() / self.counted.contest.by_group.weight[EVERYONE])

    @cached_property
    def before(self) -> Excess:
        contest = self.counted.contest
        sums, sampled = contest.by_group.loss[self.start], contest.sample.loss[self.start]
        return Excess.of(contest, sums, sampled, self.level)

    @cached_property
    def after(self) -> Excess:
        contest = self.counted.contest
        sums = contest.groups.total(self.cell_loss[None])[0]
        return Excess.of(contest, sums, self.fit.predictor.loss(contest.sample), self.level)

    @cached_property
    def held_losses(self) -> tuple[Floats, ...]:
        """Before and after, on each sampled row; nothing if no rows could be held out."""
        held, own = self.fit.held_out, self.task.own
        if held is None:
            return ()
        return held.start if own is None else self.counted.contest.sample.loss[own], held.loss[0]

    def findings(self) -> list[str]:
        found, names = self.fit.predictor, self.task.names
        was = number(float(self.counted.contest.mean_loss[self.start, EVERYONE]))
        change = (
            f"the {self.task.loss} loss from {was} ({names[self.start]}) to {number(self.loss)}"
        )
        if not isinstance(found, Ranking):
            first = f"The mixture of experts takes {change}, in expectation."
        elif rules := len(found.groups) - 1:
            first = f"A list of {plural(rules, 'rule')} takes {change}."
        else:
            alone = f"{names[found.candidates[0]]} decides every row"
            first = f"No group is far enough behind to need a rule: {alone}"
            first += "." if found.candidates[0] == self.start else f", taking {change}."
        if self.held_losses and (self.held_losses[0] != self.held_losses[1]).any():
            before, after = self.held_losses
            gain = mean_figure(before - after, self.counted.contest.sample.weight, self.level)
            first += f" On held-out rows the fit gains {cell_text(gain)}."
        return [first, *map(self._behind, self.before.surest_first[:1])]

    def _behind(self, group: int) -> str:
        best = self.task.names[self.counted.contest.best[group]]
        lucky = self.before.value[group] < self.before.luck[group]
        doubt = ", which chance could explain among this many groups and candidates" * int(lucky)
        return (
            f"{self.task.names[self.start]} is most surely behind where {self._name(group)}: "
            f"{best} beats it by {cell_text(self.before.figure(group))}{doubt}. After the fit "
            f"the excess there is {number(float(self.after.value[group]))}."
        )

    def _name(self, group: int) -> str:
        return in_words(self.counted.when(group))

    def facts(self) -> list[Fact]:
        groups, names = self.counted.contest.groups.count, self.task.names
        searched = f"Compared {plural(len(names), 'candidate')} on {plural(groups, 'group')}"
        settings = "".join(f", {name} {value}" for name, value in self.fit.settings.items())
        return [
            Fact("loss", self.task.loss),
            Fact("candidates", names),
            Fact("groups", groups, f"{searched} of ten rows or more{settings}."),
            *(Fact(name, value) for name, value in self.fit.settings.items()),
            Fact("starting_candidate", names[self.start], f"Before is {names[self.start]}."),
            Fact("worst_excess_before", float(self.before.value.max())),
            Fact("worst_excess", float(self.after.value.max())),
        ]

    def sections(self) -> list[Section]:
        found = self.fit.predictor
        return [
            self._losses(),
            *self._stratification(),
            *(self._list(found) if isinstance(found, Ranking) else ()),
        ]

    def _losses(self) -> Table:
        contest, sample = self.counted.contest, self.counted.contest.sample
        was, rows = float(contest.mean_loss[self.start, EVERYONE]), int(contest.by_group.rows[0])
        table: list[list[Cell]] = [["fitted", rows, was, self.loss]]
        note = "There are too few rows or keys to hold any out."
        if self.held_losses:
            means = (float(np.average(loss, weights=sample.weight)) for loss in self.held_losses)
            table.append(["held out", len(sample.cell), *means])
            note = "A held-out row is decided by a fit with the same settings that did not see it."
        columns = ["on", "rows", "before", "after"]
        return Table("loss", f"Mean {self.task.loss} loss", columns, table, [note])

    def _stratification(self) -> list[Table]:
        contest, held, names = self.counted.contest, self.fit.held_out, self.task.names
        shown = dict.fromkeys(
            self.before.surest_first[:_GROUPS_SHOWN] + self.after.surest_first[:2]
        )
        rows: list[list[Cell]] = [
            [
                self._name(group),
                int(contest.by_group.rows[group]),
                names[contest.best[group]],
                self.before.figure(group),
                self.after.figure(group),
                *(
                    held_out_excess(contest, held, loss, group, self.level)
                    for loss in self.held_losses
                    if held
                ),
            ]
            for group in shown
        ]
        columns = ["group", "rows", "best candidate", "excess before", "excess"]
        columns += ["held-out excess before", "held-out excess"] if held else []
        note = (
            "Excess is the loss above that of the group's best candidate. These are the groups "
            "most surely behind before the fit, then after it. They were picked from many, so the "
            "figures before the fit run high."
        )
        title = "Groups furthest behind their best candidate"
        return [Table("stratification", title, columns, rows, [note], plot=True)] if rows else []

    def _list(self, found: Ranking) -> list[Section]:
        by_cell, names = self.counted.contest.by_cell, self.task.names
        gained = by_cell.loss[self.start] - self.cell_loss
        rows, weight, gain = (
            np.bincount(found.fired, values, len(found.groups)).astype(float)
            for values in (by_cell.rows, by_cell.weight, gained)
        )
        conditions = [*map(self._name, found.groups[:-1].tolist()), "otherwise"]
        uses, gains = [names[h] for h in found.candidates], divide(gain, weight).tolist()
        listed = zip(
            range(1, len(uses) + 1), conditions, uses, rows.astype(int).tolist(), gains, strict=True
        )
        note = f"Gain is the fall in loss from {names[self.start]} on the rows that a rule decides."
        table = Table(
            "list", "The list", ["rule", "if", "use", "rows", "gain"], list(listed), [note], 3
        )
        if len(uses) == 1:
            return [table]
        labels = [f"{number}. {condition}: {use}" for number, condition, use, *_ in table.rows]
        drawn = slice(_RULES_DRAWN)
        return [
            table,
            Bars(
                "The decision list",
                "gain on the rule's rows",
                labels[drawn],
                {"gain": gains[drawn]},
            ),
        ]


def recall_by_class(audit: Audit) -> tuple[list[str], list[Table]]:
    """Zero-one loss can give up a rare class, so each class's recall is shown."""
    classes = audit.tallied.classes
    if classes is None:
        return [], []
    recalls = [Expression(name, Metric("tpr", name)) for name in classes.names]
    before, after = audit.figures_before(recalls), audit.figures(recalls)
    rows: list[list[Cell]] = [[name, before[name], after[name]] for name in classes.names]
    drop = {name: (before[name].value or 0) - (after[name].value or 0) for name in classes.names}
    worst = max(drop, key=drop.__getitem__)
    finding = (
        f"The recall of class {worst} falls from {cell_text(before[worst])} to "
        f"{cell_text(after[worst])}. If its errors cost more, give its rows a larger --weight."
    )
    table = Table("recall", "Recall by class", ["class", "recall before", "recall"], rows)
    return [finding] if drop[worst] > _RECALL_DROP else [], [table]
