"""The lottery's arithmetic modulo 2**64, on two halves so that no BIGINT overflows."""

from collections.abc import Sequence
from typing import NamedTuple

from fairpost.policies.lottery import multipliers
from fairpost.policies.lowered.nodes import Node, Value, apply, node
from fairpost.tables.keys import GOLDEN, MIXING


class _Word(NamedTuple):
    high: Value
    low: Value


def _last(value: Value, bits: int) -> Node:
    return apply("bits", "whole", value, 2**bits - 1)


def _shifted(value: Value, bits: int) -> Node:
    return apply("shift", "whole", value, bits)


def _sum(*words: _Word) -> _Word:
    """A half may run over its 32 bits, as those of `_product` do."""
    high, low = (sum(halves[1:], node(halves[0])) for halves in zip(*words, strict=True))
    return _Word(_last(high + _shifted(low, 32), 32), _last(low, 32))


def _product(half: Value, factor: int) -> _Word:
    first, second, third, fourth = (node(half) * (factor >> n & 0xFFFF) for n in (0, 16, 32, 48))
    return _Word(
        _shifted(second, 16) + third + _last(fourth, 16) * 2**16, first + _last(second, 16) * 2**16
    )


def _times(word: _Word, factor: int) -> _Word:
    return _sum(_product(word.low, factor), _Word(_product(word.high, factor).low, 0))


def _folded(word: _Word, bits: int) -> _Word:
    """word xor (word >> bits)"""
    low = _shifted(word.low, bits) + _last(word.high, bits) * 2 ** (32 - bits)
    high = apply("xor", "whole", word.high, _shifted(word.high, bits))
    return _Word(high, apply("xor", "whole", word.low, low))


def draw(keys: Sequence[Node], seed: int) -> Node:
    """`lottery.draws` for the fingerprint of these BIGINTs."""
    before: list[_Word] = []
    for key in keys:
        word = _Word(_last(_shifted(key, 32), 32), _last(key, 32))
        state = _sum(word, *before, _Word(*divmod(GOLDEN, 2**32)))
        for bits, factor in MIXING:
            state = _folded(state, bits) if factor == 1 else _times(_folded(state, bits), factor)
        before = [state]
    a, b, c = multipliers(seed)
    total = _sum(_product(state.low, a), _product(state.high, b), _Word(*divmod(c, 2**32)))
    return (node(total.high) + 0.5) / 2.0**32
