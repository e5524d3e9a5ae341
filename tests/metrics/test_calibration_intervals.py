"""Calibration errors are biased upward, and their intervals allow for it."""

import numpy as np
import pyarrow as pa
import pytest

import fairpost

WORST = "multicalibration_error(by=g)"


def sample(seed, sizes, off=0.0):
    """The first group's scores are too high by `off`, which is then its true error."""
    random, group = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    chance = random.uniform(0.02, 0.85, len(group))
    label = random.random(len(group)) < chance
    return pa.table({"g": group, "score": chance + off * (group == 0), "label": label})


def verdict(table, requirement, **options):
    return fairpost.check(table, require=requirement, **options).verdicts[0]


@pytest.mark.parametrize(("rows", "off"), [(500, 0), (20_000, 0), (2000, 0.02), (5000, 0.1)])
def test_the_interval_holds_the_true_error(rows, off):
    found = [verdict(sample(s, [rows], off), "calibration_error < 0.5").figure for s in range(20)]
    assert sum(figure.low <= off <= figure.high for figure in found) >= 18


def test_a_gate_tells_a_calibrated_model_from_one_that_is_not():
    def outcome(rows, off):
        return verdict(sample(0, [rows], off), "calibration_error <= 0.02", confidence=0.95).outcome

    assert [outcome(500, 0), outcome(30_000, 0), outcome(5000, 0.06)] == ["unsure", "pass", "fail"]


@pytest.mark.parametrize("off", [0, 0.1])
def test_small_groups_do_not_set_the_worst_groups_error(off):
    tables = [sample(seed, [3000] + [40] * 20, off) for seed in range(12)]
    found = [verdict(table, f"{WORST} < 0.5").figure for table in tables]
    assert np.median([figure.value for figure in found]) == pytest.approx(off, abs=0.01)
    assert sum(figure.low <= off <= figure.high for figure in found) >= 11
    assert verdict(tables[0], "max(calibration_error, by=g) < 0.5").figure.value > 0.17


def test_a_gate_finds_and_names_a_group_that_the_overall_error_hides():
    table = sample(0, [1500, 15_000, 15_000], 0.12)
    assert verdict(table, "calibration_error <= 0.05", confidence=0.95).outcome == "pass"
    found = verdict(table, f"{WORST} <= 0.05", confidence=0.95)
    assert (found.outcome, found.groups[0].group) == ("fail", "g = 0")


def test_an_error_that_small_groups_share_still_shows():
    table = sample(0, [6000], 0.08).set_column(0, "g", pa.array(np.arange(6000) % 100))
    assert verdict(table, f"{WORST} < 0.5").figure.value == pytest.approx(0.08, abs=0.015)


def test_copies_of_a_person_are_no_evidence_against_a_group():
    once = sample(1, [100] * 10).append_column("id", pa.array(range(1000)))
    table = pa.concat_tables([once] * 10)
    assert verdict(table, f"{WORST} < 0.5").figure.value > 0.1
    by_person = verdict(table, f"{WORST} < 0.5", key="id").figure
    assert by_person.value == pytest.approx(verdict(once, f"{WORST} < 0.5").figure.value, abs=0.003)
    assert by_person.low == 0
