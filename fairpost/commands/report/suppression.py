"""`--suppress`: every set of rows that a report would show, and which of them it may."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from fairpost.errors import FairpostError, quote
from fairpost.metrics.amounts import Amount
from fairpost.metrics.contents import amounts_in, metrics_in
from fairpost.metrics.disclosure import Disclosure, atom_keys
from fairpost.metrics.groups import everyone, grouping
from fairpost.metrics.labelled_tally import DECISION, LABEL, LabelledTally, Published, is_other_axis
from fairpost.metrics.language import Expression, has_strata
from fairpost.metrics.membership import Scope
from fairpost.metrics.published import scopes_read
from fairpost.names import canonical
from fairpost.reports.audit import CLASSES_BY_GROUP, listed_sets
from fairpost.tables.arrays import Floats, Ints, Mask
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories, group_by
from fairpost.tables.grid import Distinct
from fairpost.tables.scan import scan
from fairpost.tables.source import Source


def suppressed(
    tallied: LabelledTally, groups: Sequence[str], expressions: Sequence[Expression], smallest: int
) -> LabelledTally:
    """The tally, knowing which sets of rows to hide: all but those found safe here."""
    tally = tallied.tally
    if smallest < 2 or not len(tally):
        return tallied
    for expression in expressions:
        if has_strata(expression.node):
            raise FairpostError(
                f"in {quote(expression.text)}: --suppress cannot tell what a figure with within= "
                "gives away. Drop one of them."
            )
    atom, examples, sets, table = _sets(tallied, groups, expressions)
    keys = np.zeros(len(tally), np.int64)
    keys[examples] = atom_keys(len(examples))
    counts, telling = _outcomes(tallied, expressions, atom, len(examples))
    disclosure = Disclosure(sets, table, counts, telling, smallest)
    return replace(tallied, published=Published(keys, disclosure.names[disclosure.publishable()]))


def refuse_telling_amounts(
    source: Source, expressions: Sequence[Expression], label: str | None, smallest: int
) -> None:
    """An amount such as a flag picks out rows as a subset does, and no scope shows which."""
    for amount in amounts_in(expressions) if smallest > 1 else ():
        if not amount.columns or canonical(str(amount.tree)) == canonical(label or ""):
            continue  # the tally knows the decisions and the labels
        parts = [amount, *(Amount(column, column) for column in amount.columns)]
        if amount.reads_decision or any(
            rows >= smallest and (len(seen.values) < 3 or not_zero < smallest)
            for seen, (rows, not_zero) in scan(source, partial(_spread, parts))
        ):
            raise FairpostError(
                f"--suppress cannot tell what {quote(amount.text)} gives away, since it picks out "
                "rows. Write that as a subset, as in sum(loan)[decision == 1 and veteran == 1]."
            )


def _spread(amounts: Sequence[Amount], batch: Batch) -> tuple[tuple[Distinct, Ints], ...]:
    """For each, up to three of its values, and the rows where it is not empty and not 0."""
    return tuple(
        (Distinct.of(x, 3), np.array([(~np.isnan(x)).sum(), (np.abs(x) > 0).sum()]))
        for x in (amount.values(batch) for amount in amounts)
    )


def _sets(
    tallied: LabelledTally, groups: Sequence[str], expressions: Sequence[Expression]
) -> tuple[Ints, Ints, sparse.csr_array, Ints]:
    """Each entry's atom, an entry of each atom, the sets [sets, atoms] and each one's table."""
    tally = tallied.tally
    scopes = [
        everyone(tallied),
        *(grouping(tallied, columns).scope for columns in listed_sets(groups, tallied)),
        *(scope for expression in expressions for scope in scopes_read(expression, tallied)),
    ]
    atom, examples = group_by([axis for scope in scopes for axis in scope.axes()], len(tally))
    # Within a table the largest group comes first, so that the smallest are the ones held back.
    tables = [_members(scope.take(examples), scope.total(tally.rows)) for scope in scopes]
    table = np.repeat(np.arange(len(tables)), [members.shape[0] for members in tables])
    return atom, examples, sparse.vstack(tables, "csr"), table


def _members(atoms: Scope, rows: Floats) -> sparse.csr_array:
    """[parts that have rows, atoms], the largest first."""
    places = (atoms.parts.astype(np.int32), atoms.entries.astype(np.int32))
    members = sparse.csr_array((np.ones_like(places[0]), places), (len(atoms), atoms.size))
    return members[np.argsort(-rows, kind="stable")[: np.count_nonzero(rows)]]


def _outcomes(
    tallied: LabelledTally, expressions: Sequence[Expression], atom: Ints, atoms: int
) -> tuple[Floats, Mask]:
    """The rows of each outcome in the file [atoms, outcomes], and those that figures count."""
    tally, classes = tallied.tally, tallied.classes
    weighed = tally.mass > 0
    if classes is None:
        telling = weighed & tallied.labelled & ~tallied.undecided(DECISION)
        axes = [Categories.numbered(telling, 2)]
    else:
        decision, named = tally.codes(DECISION), np.arange(len(classes.decisions))
        if len(classes) > CLASSES_BY_GROUP and not classes.actions:
            asked = {m.of_class for m in metrics_in(expressions)}
            asked |= {classes.positive, *classes.favorable_names}
            named = np.array([classes.index(name) for name in asked if name is not None], int)
        judged = tallied.labelled | ~np.isin(decision, decision[tallied.labelled])
        telling = weighed & ~tallied.undecided(DECISION) & judged
        others = [axis for axis in tally.axes if axis == LABEL or is_other_axis(axis)]
        like = {a: classes.class_codes[decision] if a == LABEL else decision for a in others}
        shown = np.where(np.isin(decision, named) & telling, decision + 1, 0)
        axes = [
            Categories.numbered(telling, 2),
            Categories.numbered(shown, len(classes.decisions) + 1),
            *(Categories.numbered(telling & (tally.codes(a) == like[a]), 2) for a in others),
        ]
        if not classes.predicts:  # then no figure asks whether a decision is right
            axes.append(Categories.numbered(telling * tally.codes(LABEL), len(classes) + 1))
    outcome, examples = group_by(axes, len(tally))
    counts = np.zeros((atoms, len(examples)))
    np.add.at(counts, (atom, outcome), tally.rows)
    return counts, telling[examples]
