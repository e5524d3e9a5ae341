"""`show`: a policy in plain words."""

from fairpost.pipeline.policy_report import rules_text
from fairpost.policies.policy import PolicyDefinition
from fairpost.reports.assembly import assemble
from fairpost.reports.model import Account, Fact
from fairpost.reports.report import Report


def show(definition: PolicyDefinition) -> Report:
    settings = ", ".join(f"{name} {value}" for name, value in definition.settings.items())
    facts = [
        Fact("method", definition.method),
        Fact("settings", definition.settings, f"Settings: {settings}." if settings else ""),
        Fact("policy_reads", definition.columns()),
    ]
    findings = [f"A policy made by {definition.method}.", *definition.describe()]
    return assemble("show", Account(findings, [rules_text(definition, None)], facts))
