"""With a key, the person is the unit of every interval."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fairpost
from fairpost.errors import FairpostError
from fairpost.metrics.buckets import bucket_count
from fairpost.metrics.tally import Tally
from fairpost.tables.categories import Categories
from fairpost.tables.keys import mix

METRICS = [
    "selection_rate",
    "gap(tpr, by=g)",
    "impact_ratio(g)",
    "mcc",
    "auc",
    "average_precision[g == 1]",
    "min(bpsn_auc, by=g)",
    "brier",
    "log_loss",
    "calibration_error",
    "auc - auc(of=other)",
    "average(amount)",
]


def sample(people, seed=0):
    random = np.random.default_rng(seed)
    score = random.random(people)
    return {
        "id": np.arange(people),
        "g": random.integers(2, size=people),
        "score": score,
        "other": (score + random.random(people)) / 2,
        "label": (random.random(people) < score).astype(int),
        "amount": random.lognormal(0, 0.5, people),
        "w": random.lognormal(0, 0.5, people),
    }


def repeated(columns, times):
    return pa.table({name: np.tile(values, times) for name, values in columns.items()})


def limits(table, metrics, **options):
    found = fairpost.report(table, metric=metrics, **options).metrics
    return np.array([[found[text].low, found[text].high] for text in metrics])


@pytest.mark.parametrize("weight", [None, "w"])
def test_copies_of_a_person_add_no_evidence(weight):
    columns = sample(600)
    once = limits(repeated(columns, 1), METRICS, weight=weight)
    copied = limits(repeated(columns, 6), METRICS, weight=weight, key="id")
    assert (np.abs(copied - once) < 0.2 * np.ptp(once, axis=1, keepdims=True)).all()


@pytest.mark.parametrize("people", [300, 50_000])
def test_unique_keys_change_nothing(people):
    table, metrics = pa.table(sample(people)), METRICS[:5]
    assert (limits(table, metrics, key="id") == limits(table, metrics)).all()


def test_repeating_people_does_not_turn_unsure_into_pass():
    table = repeated(sample(60), 50)
    gate = {"require": "demographic_parity(g) <= 0.25", "threshold": 0.5, "confidence": 0.95}
    assert fairpost.check(table, **gate).status == 0
    assert fairpost.check(table, key="id", **gate).status == 3


def test_a_few_busy_people_are_found_in_a_large_file():
    columns = sample(200_000)
    columns["g"][:] = 0
    columns["g"][:200], columns["id"][:200] = 1, np.arange(200) % 2
    columns["score"][:200] = columns["id"][:200]
    low, high = limits(pa.table(columns), ["selection_rate[g == 1]"], key="id")[0]
    assert low < 0.1 < 0.9 < high


def test_order_and_parts_do_not_matter(tmp_path):
    table = repeated(sample(400), 3)
    shuffled = table.take(np.random.default_rng(1).permutation(len(table)))
    for part in range(3):
        pq.write_table(shuffled.slice(400 * part, 400), tmp_path / f"{part}.parquet")
    assert limits(tmp_path, METRICS, key="id") == pytest.approx(limits(table, METRICS, key="id"))


def test_buckets_merge_as_if_counted_at_once():
    codes, people = np.arange(6000) % 3000, mix(np.arange(6000, dtype=np.uint64))

    def tally(rows):
        axes = {"a": Categories.numbered(codes[rows], 3000)}
        return Tally.of(axes, len(codes[rows]), people=people[rows])

    whole = tally(slice(None)).buckets
    merged = Tally.merge([tally(slice(start, start + 300)) for start in range(0, 6000, 300)])
    assert whole.count == bucket_count(3000) < bucket_count(300)
    assert (merged.buckets.mass == whole.mass).all()


def test_a_fit_and_apply_count_people():
    table = repeated(sample(300), 8)
    options = {"require": "selection_rate <= 0.3", "confidence": "none"}
    fitted = fairpost.constrain(table, key="id", metric="accuracy", **options)
    keyless = fairpost.constrain(table, **options).policy
    applied = fairpost.apply(keyless, table, key="id", metric="accuracy")
    shifted = fairpost.postshift(table, oracle=table, key="id", maximize="accuracy")
    for result in (fitted, applied, shifted):
        figure = result.report.metrics["accuracy"]
        textbook = 3.92 * np.sqrt(figure.value * (1 - figure.value) / 300)
        assert figure.high - figure.low == pytest.approx(textbook, rel=0.15)


def test_an_empty_key_is_refused_by_a_gate_and_does_not_stop_a_plain_threshold():
    columns = sample(100)
    table = pa.table({**columns, "id": [None, *range(99)]})
    with pytest.raises(FairpostError, match="cannot be a key"):
        fairpost.check(table, require="auc >= 0.6", key="id")
    policy = fairpost.constrain(pa.table(columns), maximize="accuracy", key="id").policy
    assert fairpost.apply(policy, table).status == 0
    assert fairpost.apply(policy, table.drop_columns("id")).status == 0


def test_fishers_test_counts_people():
    columns = sample(200, seed=3)

    def chance(times, **options):
        found = fairpost.report(
            repeated(columns, times), threshold=0.5, group="g", impact=True, **options
        )
        table = found.table("impact:g")
        return max(row[table.columns.index("Fisher p")] or 0 for row in table.rows)

    assert chance(30) < 0.01 < chance(1)
    assert chance(30, key="id") == pytest.approx(chance(1), abs=0.15)


def test_prepend_takes_no_rules_from_copies_of_noise():
    columns = {**sample(400), "g": np.arange(400) % 20}

    def rules(**options):
        return repr(fairpost.prepend(repeated(columns, 20), using="g", **options).policy)

    assert rules().count("g = ") > 3
    assert rules(key="id").count("g = ") == 0


def test_many_entries_with_few_buckets_show_no_repeats_by_chance():
    rows, entries = 1_000_000, 32_000
    axis = Categories.numbered(np.random.default_rng(0).integers(entries, size=rows), entries)
    for first in range(0, 3 * rows, rows):
        people = mix(np.arange(first, first + rows, dtype=np.uint64))
        tally = Tally.of({"g": axis}, rows, people=people)
        assert tally.buckets.count == 16
        assert not tally.buckets.has_repeats(tally.squares)
