"""What reports say of a policy."""

from collections.abc import Sequence
from functools import cached_property

from fairpost.metrics.contents import group_columns_in
from fairpost.metrics.language import Expression, parse_expression, parse_requirements
from fairpost.names import canonical, column_words, distinct
from fairpost.policies.outputs import OF_PROBABILITIES
from fairpost.policies.policy import PolicyDefinition
from fairpost.reports.audit import Audit
from fairpost.reports.model import Fact, Text

_RULES_SHOWN = 40


class ProbabilityAudit(Audit):
    """Of rows that were given probabilities, which the tally holds as its scores."""

    @cached_property
    def main(self) -> list[Expression]:
        if self.tallied.classes is None:  # they are judged as amounts
            return super().main
        return list(map(parse_expression, OF_PROBABILITIES if self.tallied.labelled.any() else ()))


def audit_for(policy: PolicyDefinition) -> type[Audit]:
    return ProbabilityAudit if policy.writes_probabilities or policy.indicator else Audit


def policy_facts(policy: PolicyDefinition, groups: Sequence[str]) -> list[Fact]:
    columns = policy.columns()
    return [
        Fact("policy_reads", columns, f"The policy reads: {', '.join(columns)}."),
        caution(policy, groups),
        Fact("seed", policy.seed, f"Lottery seed: {policy.seed}." if policy.key else ""),
    ]


def caution(policy: PolicyDefinition, groups: Sequence[str] = ()) -> Fact:
    """Names the columns that the policy decides by, and that it or the report measures by."""
    required = group_columns_in(
        (each.difference for each in parse_requirements(policy.requirements)), strata=False
    )
    measured = set(map(canonical, [*groups, *required]))
    for grouping in policy.groupings:
        measured |= set(map(canonical, grouping.columns))
    read = distinct([*policy.using, *policy.rules.columns()])
    both = [column for column in read if canonical(column) in measured]
    words = (
        f"Caution: the policy decides by {column_words(both, ', ')}, by which it is also measured. "
        "Two people who differ in nothing else can be treated differently. In some settings, "
        "deciding by a protected attribute is unlawful."
    )
    return Fact("decides_by_measured", both, words if both else "")


def rules_text(policy: PolicyDefinition, limit: int | None = _RULES_SHOWN) -> Text:
    lines = policy.rules.describe(policy)
    if limit and len(lines) > limit:
        lines = [*lines[:limit], f"… and {len(lines) - limit:,} more: see `fairpost show`."]
    return Text("rules", "Rules", lines, long=limit is not None)
