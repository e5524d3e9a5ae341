"""A column under --bins, for the routes that read one cell at a time."""

from fairpost.names import NUMBER, canonical
from fairpost.policies import inputs
from fairpost.policies.lowered.functions import bucket, some, where
from fairpost.policies.lowered.nodes import Node
from fairpost.policies.policy import PolicyDefinition
from fairpost.tables.batch import range_names


def binned(policy: PolicyDefinition, column: str) -> tuple[Node, list[str]] | None:
    """The place of the row's range, and each range's canonical name; None for another column."""
    edges, missing = policy.canonical_bins().get(canonical(column)), policy.missing
    if edges is None or isinstance(edges, str):
        return None
    value = inputs.number(column, "spelled", empty=0.0)
    marks = [float(text) for text in map(canonical, missing) if NUMBER.fullmatch(text)]
    empty = some([inputs.is_empty(column), *map(value.equals, marks)])
    names = [*map(canonical, range_names(edges)), ""]
    return where(empty, len(names) - 1, bucket(value, edges)), names
