"""`export`: a policy as SQL."""

from fairpost.commands.export.options import ExportOptions
from fairpost.errors import FairpostError, quote, warn
from fairpost.names import canonical
from fairpost.policies.policy import PolicyDefinition
from fairpost.policies.routes.sql.query import INTEGER_KEYS, draws_by_key, query


def export(policy: PolicyDefinition, options: ExportOptions) -> str:
    name = options.as_
    if canonical(name) in map(canonical, policy.columns()):
        raise FairpostError(f"the policy reads a column {quote(name)}. Choose a name with --as.")
    text = query(policy, options.dialect, options.table, name, options.unseen, options.allow_drift)
    if draws_by_key(policy):
        warn(INTEGER_KEYS)
    return text
