"""`show`: a policy in plain words."""

from fairpost.metrics.language import parse_requirements
from fairpost.pipeline.policy_report import caution, rules_text
from fairpost.policies.policy import PolicyDefinition
from fairpost.reports.assembly import assemble
from fairpost.reports.model import Account, Fact
from fairpost.reports.report import Report
from fairpost.reports.words import rule_in_words


def show(definition: PolicyDefinition) -> Report:
    given = ((name, value) for name, value in definition.settings.items() if value is not None)
    settings = ", ".join(f"{name} {value}" for name, value in given)
    facts = [
        Fact("method", definition.method),
        Fact("settings", definition.settings, f"Settings: {settings}." if settings else ""),
        Fact("policy_reads", definition.columns()),
        caution(definition),
    ]
    findings = [_summary(definition), *definition.describe()]
    return assemble("show", Account(findings, [rules_text(definition, None)], facts))


def _summary(definition: PolicyDefinition) -> str:
    rules = [
        rule_in_words(r, definition.classes) for r in parse_requirements(definition.requirements)
    ]
    more = f", and to meet {len(rules) - 1:,} more" if rules[1:] else ""
    aim = f" It was fitted so that {rules[0]}{more}." if rules else ""
    return f"A policy made by {definition.method}.{aim}"
