"""The earlier rows: opened with the same options, and refused unless they are of the same kind."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from fairpost.commands.against.stability import TENTH, tenth_of, tenths
from fairpost.commands.judging import Judged
from fairpost.commands.options import JudgingOptions
from fairpost.errors import FairpostError, listing, quote
from fairpost.frozen import frozen
from fairpost.metrics.contents import reads_decision, reads_score
from fairpost.metrics.labelled_tally import DECISION, LabelledTally
from fairpost.metrics.language import Expression
from fairpost.metrics.plan import TallyPlan
from fairpost.names import canonical
from fairpost.pipeline.direction import against_labels
from fairpost.pipeline.inputs import open_source, wrong_way
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.classes import Classes
from fairpost.tables.source import Source

Marks = Mapping[str, Callable[[Batch], Categories]]


@frozen
class EarlierRows:
    source: Source
    judged: Judged

    @classmethod
    def open(
        cls,
        options: JudgingOptions,
        source: Source,
        judged: Judged,
        find: Callable[[Source, Any], Judged] = Judged.find,
    ) -> "EarlierRows":
        """`source` and `judged` are of the new rows, and `find` is what found that."""
        if isinstance(options.against, str) and options.against == "-":
            raise FairpostError("--against cannot read standard input. Give it a file.")
        old = replace(open_source(options.against, options), running=source.running)
        if not isinstance(options.against, str):
            old = replace(old, name="the earlier table")
        try:
            found = find(old, options)
        except FairpostError as error:
            if old.name in str(error):
                raise
            raise FairpostError(f"in {old.name}, {error}") from None
        if bool(found.column) != bool(judged.column):
            has, lacks = (source, old) if judged.column else (old, source)
            raise FairpostError(
                f"{has.name} has a column {quote(judged.column or found.column)} and {lacks.name} "
                "has none. Judge the score of both with --threshold T, or add the column."
            )
        own, theirs = judged.roles.classes, found.roles.classes
        if not _agree(own, theirs):
            raise FairpostError(
                f"{source.name} has {_in_words(own)}, and {old.name} has {_in_words(theirs)}. "
                "Name them all with --classes, or match their spellings with --alias VALUE=CLASS."
            )
        if judged.roles.key != found.roles.key and not (judged.roles.key and found.roles.key):
            lacks = old if judged.roles.key else source
            raise FairpostError(f"{lacks.name} has no column {listing(options.key)}, the key.")
        return cls(old, found)

    def score_bins(self, judged: Judged) -> Marks:
        """The axis for the stability index, where these rows and the `judged` ones have scores."""
        roles, own = self.judged.roles, judged.roles.scores
        if not (roles.scores and own):
            return {}
        cuts = tenths(self.source, roles.with_scores(roles.scores))
        return {TENTH: partial(tenth_of, own, cuts)}

    def beside(
        self,
        tallied: LabelledTally,
        plan: TallyPlan,
        expressions: Sequence[Expression],
        groups: Sequence[str] = (),
        marks: Marks | None = None,
    ) -> LabelledTally:
        """The new rows' tally, with that of the earlier ones for these expressions."""
        judged = self.judged
        own = TallyPlan.of(
            self.source, judged.roles, expressions, groups, plan.minimum, judged.column
        )
        own = replace(own, marks={**own.marks, **(marks or {})})
        earlier = judged.count(self.source, own, decisions=DECISION in tallied.tally.axes)
        return replace(tallied, earlier=replace(earlier, classes=tallied.classes))

    def reversal(self, tallied: LabelledTally, expressions: Sequence[Expression]) -> str | None:
        """A sentence, if what the expressions read of these rows runs against their labels.

        Any model would then look better than before.
        """
        way_out = self.judged.if_reversed() if reads_decision(expressions) else None
        problem = way_out and tallied.earlier and against_labels(tallied.earlier)
        if problem:
            return f"in {self.source.name}, {problem} {way_out}"
        problem = wrong_way(self.source, self.judged.roles) if reads_score(expressions) else None
        return problem and f"in {self.source.name}, {problem}"


def _agree(own: Classes | None, theirs: Classes | None) -> bool:
    """Whether each code means the same in both tallies. Yes, true and 1 are one class."""
    if own is None or theirs is None:
        return own is theirs
    codes = [theirs.find(name) for name in own.names]
    return (
        codes == list(range(len(theirs)))
        and own.find(own.positive or "") == theirs.find(theirs.positive or "")
        and [*map(canonical, own.actions)] == [*map(canonical, theirs.actions)]
    )


def _in_words(classes: Classes | None) -> str:
    return f"the classes {listing(classes.names)}" if classes else "amounts"
