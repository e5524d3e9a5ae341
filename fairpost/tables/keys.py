"""A 64-bit fingerprint of each row's key, the same in every file format (docs/policies.md)."""

import re
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from fairpost.errors import FairpostError, quote
from fairpost.names import canonical
from fairpost.tables.arrays import Hashes, Mask, text_bytes
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.key_faults import (
    numbers_like,
    placeholders,
    rounded_floats,
    rounded_integers,
    rounded_texts,
)
from fairpost.tables.spelling import as_text

# 42, 42.0 and R's 1e+05 are whole numbers; 007, +7 and the hexadecimal-looking 12e4 are text.
_WHOLE = r"^(0|-?[1-9][0-9]{0,18})(\.0+)?$|^-?[1-9](\.[0-9]+)?[eE]\+[0-9][0-9]?$"
GOLDEN = 0x9E3779B97F4A7C15
MIXING = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))  # shifts and factors


def mix(values: Hashes) -> Hashes:
    """SplitMix64's step: a bijection under which patterned inputs look random."""
    mixed = values + np.uint64(GOLDEN)
    shifted = np.empty_like(mixed)
    for shift, factor in MIXING:
        mixed ^= np.right_shift(mixed, np.uint64(shift), out=shifted)
        if factor > 1:
            mixed *= np.uint64(factor)
    return mixed


def chain(words: Sequence[Hashes]) -> Hashes:
    """[rows]: one fingerprint from one word per column."""
    state = mix(words[0])
    for word in words[1:]:
        state = mix(state + word)
    return state


def fingerprints(batch: Batch, columns: Sequence[str]) -> Hashes:
    """[rows]. Do not write to the result."""
    return batch.once(
        ("key", *columns),
        lambda: chain([_key_words(batch, name, len(columns) == 1) for name in columns]),
    )


def people(batch: Batch, key: Sequence[str]) -> Hashes:
    """[rows]: `fingerprints` for measuring, in which a row with no key is a person of its own."""
    try:
        return fingerprints(batch, key)
    except FairpostError:
        places = np.arange(batch.start, batch.start + len(batch), dtype=np.uint64)
        found = (_words(batch.flat(name), len(key) == 1) for name in key)
        return chain([w if lost is None else np.where(lost, ~places, w) for w, lost, _ in found])


def group_fingerprints(batch: Batch, columns: Sequence[str]) -> Hashes:
    """[rows], for columns whose values match as group values do, empty ones included."""
    binned = batch.reading.bins
    axes = (batch.categories(c) if canonical(c) in binned else batch.values(c) for c in columns)
    return chain(list(map(group_words, axes)))


def group_words(groups: Categories) -> Hashes:
    return _text_words(pa.array(map(canonical, groups.levels), pa.string()))[groups.codes]


def _key_words(batch: Batch, name: str, alone: bool) -> Hashes:
    array = batch.flat(name)
    kind = array.type
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind) or pa.types.is_boolean(kind):
        raise FairpostError(
            f"{batch.part.name}, column {quote(name)}: a {kind} is spelled differently in each "
            "format, so it cannot be a key. Store it as text or an integer."
        )
    words, missing, rounded = _words(array, alone)
    if missing is not None and missing.any():
        batch.reject(name, missing, "cannot be a key, since it stands for a missing one")
    if rounded is not None and rounded.any():
        problem = "cannot be a key, since it has lost digits and other rows' keys would match it"
        batch.reject(name, rounded, problem, "Export the ids again, as text or integers.")
    return words


def _words(array: pa.Array, alone: bool = True) -> tuple[Hashes, Mask | None, Mask | None]:
    """Each value's word, which values are missing, and which have lost digits."""
    if pa.types.is_integer(array.type) and not array.null_count:
        values = array.to_numpy()
        if values.dtype != np.uint64 or not (values >> np.uint64(63)).any():
            values = values.astype(np.int64, copy=False)
            return values.view(np.uint64), None, rounded_integers(values)
    if pa.types.is_dictionary(array.type):
        return _words(array.dictionary_decode(), alone)
    if pa.types.is_floating(array.type):
        values = array.to_numpy(zero_copy_only=False).astype(np.float64)
        whole = (values == np.rint(values)) & (values >= -(2.0**63)) & (values < 2.0**63)
        words = np.where(whole, values, 0).astype(np.int64).view(np.uint64)
        words[~whole] = _text_words(array.filter(~whole).cast(pa.string()).fill_null(""))
        return words, ~np.isfinite(values), rounded_floats(values, array.type)
    import pyarrow.compute as pc

    text = as_text(array)
    if (integers := _plain_integers(text)) is not None:
        return _words(integers)
    text = pc.ascii_trim_whitespace(text.fill_null(""))
    rounded = None if pa.types.is_decimal(array.type) else rounded_texts(text)
    return _text_words(text), placeholders(text, alone=alone), rounded


def _plain_integers(text: pa.Array) -> pa.Array | None:
    """The usual CSV key, with no call per row: digits that read back as they were written."""
    if text.null_count or not len(text) or not re.fullmatch(r"-?[0-9]+", text[0].as_py()):
        return None
    try:
        integers = text.cast(pa.int64())
    except pa.ArrowInvalid:
        return None
    data, bounds = text_bytes(text)
    # Arrow also reads 007 and 0x1F, which a first digit from 1 to 9 rules out.
    plain = (data.take(bounds[:-1]) > ord("0")).all()
    return integers if plain or integers.cast(pa.string()).equals(text) else None


def _text_words(text: pa.Array) -> Hashes:
    import pyarrow.compute as pc

    cells = text.cast(pa.binary()).to_numpy(zero_copy_only=False)
    words = np.fromiter(map(xxh3_64_intdigest, cells), np.uint64, len(cells))
    numeric = numbers_like(text, _WHOLE)
    digits = pc.replace_substring_regex(text.take(numeric), r"\.0+$", "")
    if (integers := _plain_integers(digits)) is not None:
        words[numeric] = _words(integers)[0]
        return words
    for row, number in zip(numeric, map(Decimal, digits.to_pylist()), strict=True):
        if number == int(number) and -(2**63) <= number < 2**63:
            words[row] = int(number) % 2**64
    return words
