"""How `apply` measures its decisions: by the user's options, and else by the policy's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from fairpost.commands.apply.drift import FeatureChange, ScoreDrift, feature_sums
from fairpost.commands.apply.options import ApplyOptions
from fairpost.commands.options import GateOptions
from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen
from fairpost.metrics.labelled_tally import DECISION
from fairpost.metrics.language import Expression
from fairpost.metrics.plan import Counted, TallyPlan
from fairpost.metrics.verdicts import Figure, Verdict
from fairpost.names import canonical
from fairpost.pipeline.deciding import Outcome
from fairpost.pipeline.inputs import refuse_other_classes
from fairpost.policies.outputs import counted_decisions, measuring_outputs
from fairpost.policies.policy import Decided, PolicyDefinition
from fairpost.tables.arrays import Floats
from fairpost.tables.batch import Batch
from fairpost.tables.features import Feature
from fairpost.tables.roles import Roles
from fairpost.tables.source import Source


@frozen(kw_only=True)
class Applied:
    """What `apply` found on the new rows."""

    policy: PolicyDefinition
    outcome: Outcome
    gates: Sequence[Verdict]  # on --require
    recalled: Sequence[Verdict]  # on the policy's own requirements
    clear_misses: Sequence[Verdict]  # those of them that fail by more than chance
    not_computable: Sequence[str]  # its requirements for which the rows lack a column
    broken: Mapping[str, Figure]  # the budgets that kept the rows back, by their text
    drift: ScoreDrift | None
    changes: Sequence[FeatureChange]

    @property
    def gates_pass(self) -> bool:
        return all(verdict.outcome == "pass" for verdict in self.gates)


def measured_roles(
    policy: PolicyDefinition, source: Source, options: ApplyOptions, asked: Sequence[Expression]
) -> Roles:
    """A stored or spec's column may be absent, unless a requirement would then mean less."""

    def column(option: str, stored: str | None) -> str | None:
        given = getattr(options, option)
        name = given or stored
        needed = given and not options.from_spec(option)
        return source.column(name) if name and (needed or source.has(name)) else None

    _refuse_other_task(policy, options)
    label, weight = column("label", policy.label or "label"), column("weight", policy.weight)
    if options.require and weight is None and (lost := options.weight or policy.weight):
        raise FairpostError(
            f"{source.name} has no column {quote(lost)}, by which --require is to be weighted. "
            "Name it with --weight COL, or judge the written rows unweighted with `fairpost check`."
        )
    classes = policy.classes.favoring(options.favorable) if policy.classes else None
    key = policy.key or tuple(options.key)
    needed = options.key and not options.from_spec("key")
    key = source.columns(key) if needed or all(map(source.has, key)) else ()
    roles = Roles(policy.scores, label, weight, key, classes, policy.indicator)
    return measuring_outputs(roles, policy, asked)


def _refuse_other_task(policy: PolicyDefinition, options: GateOptions) -> None:
    """What the fit fixed may be said again, as a shared spec does, but not changed."""
    classes = policy.classes or policy.indicator
    if policy.classes or not (options.task == "regression" and classes):
        refuse_other_classes(options, classes, "the policy's")
    if policy.classes is None:
        options.refuse_unused("favorable", "the policy decides amounts. Fit one on classes")
    positive = classes.index(classes.positive) if classes and classes.positive else None
    scores = policy.rules.models(policy)
    decided = policy.classes.decisions.names if policy.classes else ()
    agrees = {
        "--actions": options.actions is None
        or list(map(canonical, options.action_names())) == list(map(canonical, decided)),
        "--positive": not options.positive
        or (classes and classes.named_by("--positive", options.positive) == positive),
        "--lower-is-positive": not options.lower_is_positive
        or any(model.lower_is_positive for model in scores),
        "--task": classes or options.task in (None, "regression"),
    }
    for option, agreed in agrees.items():
        if not agreed:
            raise FairpostError(f"{option} is fixed by the policy, and differs. Leave it out.")


@frozen
class CountingNewRows:
    """Counts the decisions by group, and sums the features that the policy reads."""

    plan: TallyPlan
    empty: frozenset[str]  # the canonical values that the figures, not the rules, read as empty
    features: Sequence[Feature]

    def __call__(self, batch: Batch, decided: Decided) -> tuple[Counted, Floats]:
        measured = replace(batch, reading=replace(batch.reading, empty=self.empty))
        decisions = counted_decisions(self.plan.roles, decided.decisions)
        counted = self.plan.count(measured, {DECISION: decisions})
        return counted, feature_sums(self.features, batch)
