"""The metric that is searched on, and which of its directions is the bad one."""

from collections.abc import Sequence

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen
from fairpost.metrics.binding import bind
from fairpost.metrics.catalogue import CATALOGUE
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.metrics.language import ByGroup, Expression, Metric, Subset, parse_expression, walk
from fairpost.metrics.terms import Rate, Undefined
from fairpost.metrics.terms import walk as walk_terms
from fairpost.tables.arrays import Floats
from fairpost.tables.roles import Roles

# The metrics that are one ratio of two sums over the rows, or its root.
_SEARCHABLE = {
    *("accuracy", "error", "tpr", "fpr", "tnr", "fnr", "precision", "npv", "fdr", "f1"),
    *("false_omission_rate", "selection_rate", "favorable_rate", "base_rate", "churn"),
    *("brier", "log_loss", "mse", "rmse", "mae", "bias", "average"),
}


@frozen
class Target:
    expression: Expression
    signs: tuple[int, ...]  # 1 to look for high values, -1 for low ones

    @classmethod
    def among(cls, expressions: Sequence[Expression], roles: Roles) -> "Target":
        """The first rate or mean, or else the error. Comparisons of groups are only shown."""
        plain = [e for e in expressions if not any(isinstance(n, ByGroup) for n in walk(e.node))]
        if not (plain or roles.label):
            raise FairpostError(
                "--find-groups looks for errors, and there are no labels. Name them with --label, "
                "or search on another figure, as in --metric selection_rate."
            )
        for expression in plain or [parse_expression("error" if roles.classes else "mse")]:
            node = expression.node
            while isinstance(node, Subset):
                node = node.inner
            if isinstance(node, Metric) and node.name in _SEARCHABLE:
                better = CATALOGUE[node.name].better
                return cls(expression, (-better,) if better else (1, -1))
        raise FairpostError(
            f"--find-groups searches on a rate or a mean, which {quote(plain[0].text)} is not. "
            "Add one, such as --metric error, fnr, log_loss, mae or 'average(COL)'."
        )

    def ratio(self, tallied: LabelledTally) -> tuple[Floats, Floats]:
        """What each entry adds to the numerator and to the denominator: [entries] each."""
        term = bind(self.expression, tallied, strict=False).term
        rate = next(t for t in walk_terms(term) if isinstance(t, Rate | Undefined))
        if isinstance(rate, Undefined):
            raise FairpostError(
                f"--find-groups cannot search on {self.expression.text}: {rate.reason}. "
                "Name another --metric."
            )
        mass = rate.scope.spread(np.ones(1)) * tallied.tally.mass
        return mass * rate.numerator, mass * rate.denominator
