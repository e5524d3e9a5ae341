"""What a correction does to the ranking, and to each feature's part in it."""

import numpy as np

from fairpost.methods.constrain.fit.result import ConstrainFit
from fairpost.methods.constrain.solver.corrections import CorrectionFamily
from fairpost.methods.constrain.solver.effects import Effects
from fairpost.metrics.catalogue import auc_of_rows
from fairpost.metrics.labelled_tally import LABEL
from fairpost.policies.kinds.corrections import Corrections
from fairpost.reports.cells import number
from fairpost.reports.model import Account, Cell, Fact, Table
from fairpost.tables.features import feature_names

_MOST_NAMED, _MOST_LISTED = 3, 30


def ranking(fit: ConstrainFit) -> Account:
    """Of a mixture, the ranking is that of its members' mean shift."""
    family, rules = fit.optimum.family, fit.policy.rules if fit.policy else None
    if not (isinstance(family, CorrectionFamily) and isinstance(rules, Corrections)):
        return Account([])
    sample = family.sample
    shifts = sum(m.share * sample.shifts(np.array([*m.weights, m.bias])) for m in rules.members)
    corrected, findings, facts = sample.score + shifts, [], []
    label = fit.counted.tallied.tally.codes(LABEL)[sample.stratum]
    sides = [sample.mass * (label == code) for code in (1, 0)]
    if all(side.any() for side in sides):
        before, after = (auc_of_rows(score, *sides) for score in (sample.score, corrected))
        where = f", on a sample of {sample.inputs.shape[1]:,} rows" if family.coverage < 1 else ""
        findings.append(
            f"The ranking's auc is {number(before)} before the correction and {number(after)} "
            f"after it{where}."
        )
        facts += [Fact("auc_before", before), Fact("auc_after", after)]

    names = feature_names(rules.features)
    ends = np.cumsum([0, *(len(feature.names()) for feature in rules.features)])
    categories = [
        slice(*ends[i : i + 2]) for i, f in enumerate(rules.features) if f.values and not f.flags
    ]
    effects = Effects.of(sample, corrected, categories)
    turned = [place for place in effects.reversed() if place < len(names)]
    # The solver's scores rise toward the positive class, whichever way the user's run.
    positive = fit.counted.roles.classes.names[1]
    for place in turned[:_MOST_NAMED]:
        ways = ["toward", "away from"][:: 1 if effects.before[place] > 0 else -1]
        findings.append(
            f"The correction reverses the effect of {names[place]}: other features equal, it "
            f'moved a row {ways[0]} "{positive}", and now moves it {ways[1]} "{positive}".'
        )
    if turned[_MOST_NAMED:]:
        findings[-1] += f" It reverses {len(turned) - _MOST_NAMED:,} more."
    facts.append(Fact("reversed_features", [names[place] for place in turned]))

    change = np.abs(effects.after - effects.before)[: len(names)]
    listed = list(dict.fromkeys([*turned, *np.argsort(-change, kind="stable").tolist()]))
    rows: list[list[Cell]] = [
        [names[place], float(effects.before[place]), float(effects.after[place])]
        for place in listed[:_MOST_LISTED]
    ]
    unit = "log odds" if rules.log_odds or fit.counted.roles.scores.logits else "score"
    note = (
        f'In {unit} toward "{positive}", other features equal: for one standard deviation of a '
        "number, for a flag that is set, or for a category against the average."
    )
    columns = ["feature", "before", "after"]
    table = Table("effects", "Each feature's effect", columns, rows, [note], detail=1)
    return Account(findings, [table], facts)
