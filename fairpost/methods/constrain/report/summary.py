"""What a fit achieved, in words."""

from collections.abc import Iterator

import numpy as np

from fairpost.methods.constrain.fit.result import ConstrainFit
from fairpost.methods.constrain.fit.roles import has_many_decisions
from fairpost.methods.constrain.gather.score_tally import ScoreTally
from fairpost.metrics.labelled_tally import LABEL
from fairpost.reports.cells import number, plural
from fairpost.reports.model import Fact
from fairpost.reports.words import named
from fairpost.tables.features import MIN_ROWS

_NEARLY_ALL = 0.05


def plain_words(counted: ScoreTally) -> str:
    scores, cut = counted.plain.scores, counted.plain.cut
    if scores.width > 2:
        return "the likeliest class"
    test = f"{scores.name} {f'< {-cut:g}' if scores.lower_is_positive else f'> {cut:g}'}"
    if not (actions := counted.roles.classes.actions):
        return test
    other, past = (actions[code] for code in counted.plain.of_classes)
    return f"{past} where {test} and else {other}"


def alike(fit: ConstrainFit) -> list[str]:
    counted = fit.counted
    tally, classes = counted.tallied.tally, counted.roles.classes
    rates, began = (
        counted.strata.chances(share) @ tally.mass / tally.mass.sum()
        for share in (fit.share, counted.plain_share)
    )
    common = int(rates.argmax())
    others, name = 1 - rates[common], classes.decisions.names[common]
    if others < 1e-12:
        words = f'This policy decides everyone alike: every row gets "{name}".'
        if classes.actions and counted.plain.scores.width == 1:
            words += " Check that --actions runs from the lowest scores to the highest."
        return [words]
    # A rare decision is as it should be where the labels and the plain threshold make it rare.
    labels = np.bincount(tally.codes(LABEL), tally.mass, len(classes) + 1)[:-1]
    unlike = labels[counted.plain.of_classes != common].sum() / (labels.sum() or 1)
    usual = max(1 - began[common], unlike)
    if others < _NEARLY_ALL and 3 * others < usual:
        return [f'This policy is nearly constant: {1 - others:.2%} of the rows get "{name}".']
    return []


def achieved(fit: ConstrainFit) -> str:
    after, before = fit.objective(fit.share), fit.objective(fit.counted.plain_share)
    name = named(fit.goal.objective, fit.counted.roles.classes)
    return (
        f"With this policy {name} is {_shown(after)}, against {_shown(before)} before "
        f"({plain_words(fit.counted)})."
    )


def _shown(value: float | None) -> str:
    return "no value" if value is None else number(value)


def optima(fit: ConstrainFit) -> list[Fact]:
    """The optimum with a lottery and, where it was looked for, without."""
    optimum, features = fit.optimum, fit.features
    name, mixed = fit.goal.objective.text, fit.objective(optimum.mixed.share)
    how = "With a lottery allowed" if optimum.lottery else "With --key and a lottery"
    # Bands on all the rows are searched in full; points, and bands on a sample, are not.
    sought = has_many_decisions(fit.counted.roles) and not optimum.family.exact
    found = " that was found" if sought or features else ""
    words = f"{how}, the best policy{found} has an expected {name} of {_shown(mixed)}."
    facts = [Fact("optimum", mixed, words + (" A better one may exist." if sought else ""))]
    if fit.bounded:
        facts = []
    if optimum.lottery and not features:
        return facts
    pure = fit.lottery_free
    value = fit.objective(pure.share) if pure.feasible else None
    proven = pure.exact and not sought
    found = "" if proven else " that was found"
    words = (
        f"Without a lottery, the best policy{found} has {_shown(value)}."
        if pure.feasible
        else "No policy without a lottery was found that meets the requirements."
    )
    return [*facts, Fact("lottery_free", value, words), Fact("lottery_free_proven", proven)]


def pooled(fit: ConstrainFit) -> Iterator[str]:
    if rare := fit.counted.pooling.rare:
        yield (
            f"The pooled rule decides {plural(len(rare.sha256), 'cell')} with under "
            f"{MIN_ROWS} rows. Where a requirement compares so small a group, the others must "
            f"match it; --min-group-size {MIN_ROWS} leaves it out."
        )
