"""Refusing a run whose outputs would overwrite its inputs or one another."""

import os
from collections.abc import Hashable, Mapping, Sequence
from functools import cache
from pathlib import PurePath
from typing import Any

from fairpost.addresses import is_address, without_secrets
from fairpost.errors import FairpostError
from fairpost.options.kinds import FileName, Rows
from fairpost.options.shared import RowOptions, RunOptions
from fairpost.tables.source import Source
from fairpost.tables.write.disk import STDIN, STDOUT, identity
from fairpost.tables.write.staging import is_stream


def check_paths(
    data: Any,
    source: Source,
    options: RunOptions,
    policy_path: FileName | None,
    outputs: Sequence[tuple[str, str | None]],
) -> None:
    """`outputs` are (option, path). Only -o may replace the input, with all its columns."""
    declared = options.declared()
    others = {
        "the spec": options.spec and options.spec.path,
        **{
            f"the rows of --{n}": options.given.get(n)
            for n in declared
            if isinstance(declared[n], Rows)
        },
        "the policy": policy_path,
    }
    inputs = {os.fspath(p): role for role, p in others.items() if isinstance(p, str | os.PathLike)}
    replaceable = None
    if isinstance(data, str | os.PathLike):
        named = [os.fspath(data), *(part.name for part in source.parts)]
        inputs = dict.fromkeys(named, "the input") | inputs
        if source.parts[0].name == source.name and not options.part(RowOptions).keep:
            replaceable = named[0]
    _refuse_clashes(outputs, inputs, replaceable)


def _refuse_clashes(
    outputs: Sequence[tuple[str, str | None]], inputs: Mapping[str, str], replaceable: str | None
) -> None:
    """Files are told apart by what they are, so no link or redirection hides a clash."""
    known = cache(identity)

    def lineage(path: str, dash: int) -> list[Hashable]:
        """The file, then the folders that hold it."""
        if path == "-":
            return [identity(dash) or dash]
        if is_address(path):
            address = PurePath(without_secrets(path))
            return [address, *address.parents]
        real = PurePath(os.path.realpath(path))
        return [known(path) or real, *(known(folder) or folder for folder in real.parents)]

    taken = [
        (lineage(path, STDIN), role)
        for path, role in inputs.items()
        if not is_stream(path) or identity(STDIN if path == "-" else path)
    ]
    spared = lineage(replaceable, STDIN)[0] if replaceable else None
    for option, path in outputs:
        if not path or path == os.devnull:
            continue
        own = lineage(path, STDOUT)
        # A stream is written into the file as it stands, and does not replace it.
        replaces = option == "-o" and own[0] == spared and not is_stream(path)
        for other, role in taken:
            same, nested = own[0] == other[0], own[0] in other[1:] or other[0] in own[1:]
            if nested or (same and not (replaces and role == "the input")):
                hint = " -o may name the input only if every column is kept."
                raise FairpostError(
                    f"{option} {without_secrets(path)} would write {'among' if nested else 'over'} "
                    f"{role}. Name another path.{hint if same and role == 'the input' else ''}"
                )
        taken.append((own, f"the output of {option}"))
