"""What reports say of a policy."""

from functools import cached_property

from fairpost.metrics.language import Expression, parse_expression
from fairpost.policies.outputs import OF_PROBABILITIES
from fairpost.policies.policy import PolicyDefinition
from fairpost.reports.audit import Audit
from fairpost.reports.model import Fact, Text

_RULES_SHOWN = 40


class ProbabilityAudit(Audit):
    """Of rows that were given probabilities, which the tally holds as its scores."""

    @cached_property
    def main(self) -> list[Expression]:
        return list(map(parse_expression, OF_PROBABILITIES if self.tallied.labelled.any() else ()))


def audit_for(policy: PolicyDefinition) -> type[Audit]:
    return ProbabilityAudit if policy.writes_probabilities else Audit


def policy_facts(policy: PolicyDefinition) -> list[Fact]:
    columns = policy.columns()
    return [
        Fact("policy_reads", columns, f"The policy reads: {', '.join(columns)}."),
        Fact("seed", policy.seed, f"Lottery seed: {policy.seed}." if policy.key else ""),
    ]


def rules_text(policy: PolicyDefinition, limit: int | None = _RULES_SHOWN) -> Text:
    lines = policy.rules.describe(policy)
    if limit and len(lines) > limit:
        lines = [*lines[:limit], f"… and {len(lines) - limit:,} more: see `fairpost show`."]
    return Text("rules", "Rules", lines, long=limit is not None)
