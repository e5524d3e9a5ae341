"""Refusing a run whose outputs would overwrite its inputs or one another."""

import os
from collections.abc import Mapping, Sequence

from fairpost.errors import FairpostError
from fairpost.tables.read.locate import is_address, without_secrets
from fairpost.tables.write.staging import is_stream


def check_paths(
    outputs: Sequence[tuple[str, str]], inputs: Mapping[str, str], *, replaceable: str | None
) -> None:
    """`outputs` are (option, path); `inputs` map a path to its role. -o may be `replaceable`."""
    taken = {_identity(path): role for path, role in inputs.items() if not is_stream(path)}
    spared = _identity(replaceable) if replaceable else None
    for option, path in outputs:
        if path == os.devnull:
            continue
        own = _identity(path)
        for other, role in taken.items():
            nested = own.startswith(other + "/") or other.startswith(own + "/")
            if nested or (own == other and (option, own, role) != ("-o", spared, "the input")):
                hint = (
                    " -o may name the input only if every column is kept."
                    if own == other and role == "the input"
                    else ""
                )
                raise FairpostError(
                    f"{option} {without_secrets(path)} would write {'among' if nested else 'over'} "
                    f"{role}. Name another path.{hint}"
                )
        taken[own] = f"the output of {option}"


def _identity(path: str) -> str:
    return without_secrets(path).rstrip("/") if is_address(path) else os.path.realpath(path)
