"""A policy's JSON form (docs/policy-format.md)."""

import pkgutil
import re
from importlib import import_module
from typing import Any

import msgspec

from fairpost.addresses import without_secrets
from fairpost.errors import FairpostError, printable, quote
from fairpost.policies import kinds
from fairpost.policies.migrations import upgraded
from fairpost.policies.policy import PolicyDefinition
from fairpost.policies.rules import Rules
from fairpost.tables.read.locate import filesystem_of

FORMAT = "fairpost policy"
FORMAT_VERSION = 2
MAX_BYTES = 64 << 20
_FLAT_LIST = re.compile(rb'\[\n(?: +(?:"(?:[^"\\\n]|\\.)*"|[^"\[\]{}\n]+?),?\n)+ *\]')


def dumps(policy: PolicyDefinition) -> bytes:
    """Indented, with each list of plain values on one line. What is saved will load."""
    document = {"format": FORMAT, "format_version": FORMAT_VERSION, **msgspec.to_builtins(policy)}
    indented = msgspec.json.format(msgspec.json.encode(document), indent=2)
    text = _FLAT_LIST.sub(_one_line, indented) + b"\n"
    loads(text, "the fitted policy")
    return text


def _one_line(match: re.Match[bytes]) -> bytes:
    return b"[" + b" ".join(line.strip() for line in match[0].split(b"\n")[1:-1]) + b"]"


def load(name: str) -> PolicyDefinition:
    filesystem, path = filesystem_of(name)
    try:
        local = filesystem.type_name == "local"
        with open(name, "rb") if local else filesystem.open_input_stream(path) as file:
            return loads(file.read(MAX_BYTES + 1), without_secrets(name))
    except OSError as error:
        raise FairpostError(
            f"cannot read the policy {without_secrets(name)}: {error.strerror or error}."
        ) from error


def loads(text: bytes, place: str) -> PolicyDefinition:
    if len(text) > MAX_BYTES:
        raise FairpostError(f"{place} is over the limit of {MAX_BYTES >> 20} MiB for a policy.")
    try:
        return _policy(msgspec.json.decode(text.decode("utf-8-sig"), type=dict[str, Any]), place)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise FairpostError(
            f"{place} is not a valid policy: {printable(str(error))[:300].rstrip('.')}. "
            "Restore the file, or fit it again."
        ) from error


def _policy(document: dict[str, Any], place: str) -> PolicyDefinition:
    version = document.pop("format_version", None)
    if document.pop("format", None) != FORMAT or type(version) is not int or version < 1:
        raise ValueError(f'it does not open with "format": "{FORMAT}" and a format_version')
    if version > FORMAT_VERSION:
        raise FairpostError(
            f"{place} has policy format_version {version}, and this fairpost reads up to "
            f"{FORMAT_VERSION}. Upgrade fairpost."
        )
    document = upgraded(document, version)
    saved = document.get("rules")
    # Only the one kind's module is imported, so its rules are converted apart from the rest.
    policy = msgspec.convert(document | {"rules": Rules()}, PolicyDefinition)
    kind = saved.get("kind") if isinstance(saved, dict) else None
    if kind not in [module.name for module in pkgutil.iter_modules(kinds.__path__)]:
        raise ValueError(f"there is no kind of rules {quote(kind)}")
    rules = msgspec.convert(saved, import_module(f"{kinds.__name__}.{kind}").KIND)
    policy = msgspec.structs.replace(policy, rules=rules)
    policy.check()
    return policy
