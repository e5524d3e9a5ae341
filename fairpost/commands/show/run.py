"""`show`: a policy in plain words."""

from fairpost.pipeline.fitting import rules_text
from fairpost.policies.policy import PolicyDefinition
from fairpost.reports.model import Fact, Report


def show(definition: PolicyDefinition) -> Report:
    settings = ", ".join(f"{name} {value}" for name, value in definition.settings.items())
    facts = [
        Fact("method", definition.method),
        Fact("settings", definition.settings, f"Settings: {settings}." if settings else ""),
        Fact("policy_reads", definition.columns()),
    ]
    heading = f"A policy made by {definition.method}."
    return Report("show", [heading, *definition.describe()], facts, [rules_text(definition, None)])
