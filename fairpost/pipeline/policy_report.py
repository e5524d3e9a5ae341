"""What reports say of a policy."""

from fairpost.policies.policy import PolicyDefinition
from fairpost.reports.model import Fact, Text

_RULES_SHOWN = 40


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
    return Text("rules", "Rules", lines)
