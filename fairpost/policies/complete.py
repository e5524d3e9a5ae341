"""A whole policy in the lowered form: its rules, then the lottery, and the reasons of both."""

from functools import cached_property
from math import inf
from typing import Any

import pyarrow as pa

from fairpost.frozen import frozen
from fairpost.names import canonical
from fairpost.policies import inputs
from fairpost.policies.lottery import draw_of, picked
from fairpost.policies.lowered import wording
from fairpost.policies.lowered.evaluation import Evaluation
from fairpost.policies.lowered.form import About, Phrase, Reason, Words
from fairpost.policies.lowered.functions import largest, select, single, where
from fairpost.policies.lowered.nodes import Node, node, real, whole
from fairpost.policies.policy import OFF_SCALE, PolicyDefinition
from fairpost.tables.batch import Batch

PRINCIPAL = 4  # the columns that a reason names in each direction


@frozen
class Complete:
    policy: PolicyDefinition

    @cached_property
    def option(self) -> Node:
        """A class's code or, among `Lowered.values`, the place of the one that is drawn."""
        fixed = self.policy.lowered.fixed
        return picked(self.chances, self._draw) if fixed is None else whole(fixed)

    @cached_property
    def _draw(self) -> Node:
        policy, lot = self.policy, self.policy.lowered.fingerprint
        return draw_of(inputs.key_fingerprint(policy.key) if lot is None else lot, policy.seed)

    @cached_property
    def chances(self) -> list[Node]:
        """One for each option of the lottery, if there is one."""
        form = self.policy.lowered
        if len(form.chances) == 1 and not form.values:
            return [1 - form.chances[0], *form.chances]
        return list(form.chances)

    @cached_property
    def answers(self) -> dict[str, Node]:
        """What a row is given: under "" its decision, or else a probability under each class."""
        form = self.policy.lowered
        if len(form.outputs) > 2:
            return dict(zip(self.policy.required_classes().names, form.outputs, strict=True))
        if form.outputs:
            return {"": form.outputs[1]}
        return {"": select(self.option, form.values) if form.values else self.option}

    @property
    def labels(self) -> list[Any] | None:
        """The decision that each code stands for; None where the answers are numbers."""
        classes = self.policy.classes
        return classes.decisions.typed if classes and not self.policy.lowered.outputs else None

    def spells(self, column: str, form: inputs.Form) -> bool:
        """Whether a route that reads single cells takes a float32 as its spelling."""
        return form != "held" or canonical(column) in map(canonical, self.policy.spelled)

    def required(self, unseen: str | None, allow_drift: bool) -> list[Node]:
        """Nodes that refuse a row as `apply` does with these options, when they are computed."""
        policy, form, tests = self.policy, self.policy.lowered, []
        if form.unseen is not None and policy.refuses(unseen):
            tests.append(~form.unseen)
        for feature in policy.only_named(unseen):
            named = feature.values or ()
            tests.append(inputs.value_of(feature.column, named) < len(named))
        if policy.expects_probabilities and not allow_drift:
            off = inputs.score(policy.required_scores()) - 0.5
            tests += [off <= OFF_SCALE, off >= -OFF_SCALE]
        if policy.expects_points and not allow_drift:
            score = inputs.score(policy.required_scores())
            tests.append(~((score > 0) & (score < 1)))
        if self.labels is None:
            tests += [(x < inf) & (x > -inf) for x in map(real, self.answers.values())]
        # `apply` reads these, too, whether or not the decision depends on them.
        numeric = [feature for feature in policy.rules.inputs() if feature.values is None]
        read = [*form.inputs, *inputs.matrix_inputs(numeric)]
        read.append(self._draw if self.chances else self.option)
        read += [] if form.unseen is None else [form.unseen]
        return [*read, *(inputs.checked(node(0), test) for test in tests)]

    @cached_property
    def reasons(self) -> list[Reason]:
        form = self.policy.lowered
        reasons = list(form.reasons)
        if form.moves:
            reasons += [self._principal("lowered", -1), self._principal("raised", 1)]
        if form.unseen is not None:
            reasons.append(Reason(["it has a value that the fit never saw"], form.unseen))
        if self.chances:
            chance = select(self.option, self.chances)
            words = "the lottery settled it, and this outcome had the chance "
            reasons.append(Reason([words, About(chance)], single(chance) < 1))
        return reasons

    def reasons_of(self, batch: Batch) -> pa.Array:
        """Each row's reasons in one cell."""
        values = self._explaining(batch.as_spelled(self.policy.spelled))
        return wording.of_batch(self.reasons, values, len(batch))

    @cached_property
    def _explaining(self) -> Evaluation:
        return Evaluation(wording.nodes_of(self.reasons))

    def __reduce__(self) -> tuple[Any, ...]:
        """Nodes hold functions, so a worker makes its own."""
        return Complete, (self.policy,)

    def _principal(self, verb: str, sign: int) -> Reason:
        """The columns that moved the row furthest in one direction."""
        form = self.policy.lowered
        names = [f"{column} (" if sign < 0 else f"{column} (+" for column in form.moves]
        sizes = [sign * move for move in form.moves.values()]
        listed: list[Reason] = []
        for rank in range(min(PRINCIPAL, len(sizes))):
            place = largest(sizes)
            size = select(place, sizes)
            opening = ", " if rank else f"{form.moved} is {verb} by "
            phrases: list[Phrase] = [opening, Words(place, names), About(sign * size, 3), ")"]
            listed.append(Reason(phrases, size > 1e-12))
            sizes = [where(place.equals(at), 0.0, other) for at, other in enumerate(sizes)]
        return Reason(listed, listed[0].when)
