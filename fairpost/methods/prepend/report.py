"""The findings, tables and charts of a `prepend` fit."""

from collections.abc import Iterator

import numpy as np

from fairpost.methods.prepend.fit import PrependFit
from fairpost.methods.prepend.solver.decision_list import RuleList
from fairpost.methods.prepend.solver.excess import Excess, held_out_excess, mean_figure
from fairpost.methods.prepend.solver.groups import EVERYONE
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.language import Expression, Metric
from fairpost.policies.when import in_words
from fairpost.reports.audit import Audit
from fairpost.reports.cells import cell_text, number, plural
from fairpost.reports.model import Account, Bars, Cell, Fact, Section, Table

_GROUPS_SHOWN = 10
_RULES_DRAWN = 30
_RECALL_DROP = 0.05


def describe(fit: PrependFit) -> Account:
    losses, predictor, baseline = fit.gathered.losses, fit.learned.predictor, fit.baseline
    before = Excess.of(
        losses, losses.by_cell.loss[baseline], losses.sample.loss[baseline], fit.level
    )
    after = Excess.of(losses, fit.cell_loss, predictor.loss(losses.sample), fit.level)
    lost_classes, recalls = _recall_by_class(fit)
    behind = [_behind(fit, before, after, group) for group in before.surest_first[:1]]
    sections = [_losses(fit), *_stratification(fit, before, after), *_list(fit), *recalls]
    return Account([_summary(fit), *behind, *lost_classes], sections, _facts(fit, before, after))


def _summary(fit: PrependFit) -> str:
    losses, found, names = fit.gathered.losses, fit.learned.predictor, fit.task.names
    was = number(float(losses.mean_loss[fit.baseline, EVERYONE]))
    change = f"the {fit.task.loss} loss from {was} ({names[fit.baseline]}) to {number(fit.loss)}"
    if not isinstance(found, RuleList):
        text = f"The mixture of experts takes {change}, in expectation."
    elif rules := len(found.groups) - 1:
        text = f"A list of {plural(rules, 'rule')} takes {change}."
    elif (alone := found.candidates[0]) == fit.baseline:
        text = f"No group is far enough behind to need a rule: {names[alone]} decides every row."
    else:
        text = f"One change serves every group: {names[alone]} takes {change}."
    if (held := fit.held_out) and (gains := held.before - held.loss[0]).any():
        gain = mean_figure(gains, losses.sample.weight, fit.level)
        text += f" On held-out rows the fit gains {cell_text(gain)}."
    return text


def _behind(fit: PrependFit, before: Excess, after: Excess, group: int) -> str:
    names, best = fit.task.names, fit.gathered.losses.best[group]
    lucky = before.value[group] < before.luck[group]
    doubt = ", which chance could explain among this many groups and candidates" if lucky else ""
    return (
        f"{names[fit.baseline]} is most surely behind where {in_words(fit.gathered.when(group))}: "
        f"{names[best]} beats it by {cell_text(before.figure(group))}{doubt}. After the fit "
        f"the excess there is {number(float(after.value[group]))}."
    )


def _facts(fit: PrependFit, before: Excess, after: Excess) -> list[Fact]:
    groups, names, settings = fit.gathered.losses.groups.count, fit.task.names, fit.learned.settings
    searched = f"Compared {plural(len(names), 'candidate')} on {plural(groups, 'group')}"
    chosen = "".join(f", {name} {value}" for name, value in settings.items())
    return [
        Fact("loss", fit.task.loss),
        Fact("candidates", names),
        Fact("groups", groups, f"{searched} of ten rows or more{chosen}."),
        *(Fact(name, value) for name, value in settings.items()),
        Fact("starting_candidate", names[fit.baseline], f"Before is {names[fit.baseline]}."),
        Fact("worst_excess_before", float(before.value.max())),
        Fact("worst_excess", float(after.value.max())),
    ]


def _losses(fit: PrependFit) -> Table:
    losses, sample = fit.gathered.losses, fit.gathered.losses.sample
    was = float(losses.mean_loss[fit.baseline, EVERYONE])
    rows: list[list[Cell]] = [["fitted", int(losses.by_group.rows[EVERYONE]), was, fit.loss]]
    note = "There are too few rows or keys to hold any out."
    if held := fit.held_out:
        means = np.average([held.before, held.loss[0]], axis=1, weights=sample.weight)
        rows.append(["held out", len(sample.cell), *means.tolist()])
        note = "A held-out row is decided by a fit with the same settings that did not see it."
    columns = ["on", "rows", "before", "after"]
    return Table("loss", f"Mean {fit.task.loss} loss", columns, rows, [note])


def _stratification(fit: PrependFit, before: Excess, after: Excess) -> list[Table]:
    losses, held, names = fit.gathered.losses, fit.held_out, fit.task.names
    rows: list[list[Cell]] = [
        [
            in_words(fit.gathered.when(group)),
            int(losses.by_group.rows[group]),
            names[losses.best[group]],
            before.figure(group),
            after.figure(group),
            *(held_out_excess(losses, held, group, fit.level) if held else ()),
        ]
        for group in dict.fromkeys(before.surest_first[:_GROUPS_SHOWN] + after.surest_first[:2])
    ]
    columns, pairs = ["group", "rows", "best candidate"], {}
    for name in ["excess", "held-out excess"] if held else ["excess"]:
        pairs[name] = f"{name} before"
        columns += [pairs[name], name]
    note = (
        "Excess is the loss above that of the group's best candidate. These are the groups "
        "most surely behind before the fit, then after it. They were picked from many, so the "
        "figures before the fit run high."
    )
    title = "Groups furthest behind their best candidate"
    table = Table("stratification", title, columns, rows, [note], plot=True, before=pairs)
    return [table] if rows else []


def _list(fit: PrependFit) -> Iterator[Section]:
    found, by_cell, names = fit.learned.predictor, fit.gathered.losses.by_cell, fit.task.names
    if not isinstance(found, RuleList):
        return
    counts = found.by_rule(by_cell.rows).astype(int).tolist()
    gains = found.gains(fit.gathered.losses, fit.baseline).tolist()
    conditions = [*(in_words(fit.gathered.when(group)) for group in found.groups[:-1]), "otherwise"]
    uses = [names[h] for h in found.candidates]
    rows = list(zip(range(1, len(uses) + 1), conditions, uses, counts, gains, strict=True))
    note = f"Gain is the fall in loss from {names[fit.baseline]} on the rows that a rule decides."
    yield Table(
        "list", "The list", ["rule", "if", "use", "rows", "gain"], rows, [note], 3, detail=2
    )
    if len(rows) > 1:
        labels = [f"{rule}. {when}: {use}" for rule, when, use, *_ in rows[:_RULES_DRAWN]]
        drawn = {"gain": gains[:_RULES_DRAWN]}
        yield Bars("The decision list", "gain on the rule's rows", labels, drawn)


def _recall_by_class(fit: PrependFit) -> tuple[list[str], list[Table]]:
    """Zero-one loss can give up a rare class, so each class's recall is shown."""
    classes = fit.tallied.classes
    if classes is None or fit.task.loss != "zero-one":
        return [], []
    audit = Audit(fit.tallied, (), Intervals(fit.level), before=True)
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
