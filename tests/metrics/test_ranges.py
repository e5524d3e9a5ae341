"""A requirement that cannot fail, and a threshold on another scale, are errors."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fairpost
from fairpost.errors import FairpostError
from fairpost.metrics.catalogue import CATALOGUE
from fairpost.metrics.idle import refuse_idle
from fairpost.metrics.language import parse_expression
from fairpost.metrics.ranges import range_of

random = np.random.default_rng(0)
SCORE = random.uniform(size=400)
ROWS = pa.table(
    {
        "g": random.choice(["a", "b"], 400),
        "score": SCORE,
        "label": (random.uniform(size=400) < SCORE) * 1,
        "old": (SCORE > 0.4) * 1,
    }
)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("demographic_parity(sex) <= 5", "demographic_parity(sex) <= 0.05"),
        ("25 > selection_rate", "selection_rate < 0.25"),
        ("0.1 <= selection_rate <= 25", "selection_rate <= 0.25"),
        ("5 <= selection_rate <= 25", "selection_rate <= 0.25"),
        ("2 * tp / (2 * tp + fp + fn) <= 80", "<= 0.8"),
        ('fp[g == "a"] / fp <= 25', "<= 0.25"),
        ("fp / count <= 2", "fp / count <= 0.02"),
        ('abs(tpr[g == "a"] - tpr) <= 2', "<= 0.02"),
        ('tpr[g == "a"] - tpr >= -5', ">= -0.05"),
        ("100 * fpr <= 500", "<= 5"),
        ("mcc >= -2", ">= -0.02"),
        ("r2 <= 80", "<= 0.8"),
        ("fpr <= tpr + 2", "drop the requirement"),
        ("(120 * tp - 800 * fp) / count >= -90000", "drop the requirement"),
        ("gap(mse, by=g) ** 0.5 > -1", "drop the requirement"),
    ],
)
def test_a_limit_outside_the_range_is_refused_everywhere(text, meant):
    for gate in (True, False):
        with pytest.raises(FairpostError, match="no rows could fail") as error:
            refuse_idle([text], gate=gate, classes=2)
        assert meant + "." in str(error.value)


@pytest.mark.parametrize(
    "text",
    [
        "equalized_odds(g) <= 1",
        "impact_ratio(g) >= 0",
        "0 <= fpr <= 1",
        "count >= 0",
        "tp <= count",
        "accuracy >= accuracy",
        "0.1 * tpr + 0.2 * fpr <= 0.3",
        "brier <= 1",
    ],
)
def test_only_a_gate_refuses_the_very_end(text):
    refuse_idle([text], gate=False, classes=2)
    with pytest.raises(FairpostError, match="no rows could fail"):
        refuse_idle([text], gate=True, classes=2)


@pytest.mark.parametrize(
    "text",
    [
        "selection_rate > 0",
        "accuracy >= 1",
        "fp <= 0",
        "fp == 0",
        "favorable_rate * count <= 500",
        "100 * selection_rate <= 25",
        "0 <= selection_rate <= 0.2",
        "0.8 <= impact_ratio(g) <= 1.25",
        'tpr[g == "a"] / tpr[g == "b"] <= 1.25',
        'count / count[g == "a"] <= 5',
        "(tp + tp) / (tp + fp) <= 1.5",
        "tp / (tp + mcc) <= 1.5",
        'fpr[g == "a"] / fpr <= 1.25',
        "tp(of=old) <= count",
        "gap(mse, by=g) <= 5",
        "log_loss <= 2",
        "brier <= 1",
        "bias >= -3",
    ],
)
def test_what_can_fail_is_allowed(text):
    refuse_idle([text], gate=True)


NEED_MORE = ("churn", "bpsn_auc", "bnsp_auc")  # a column, or a group
NAMES = [
    n
    for n, d in CATALOGUE.items()
    if d.family not in ("regression", "amount") and n not in NEED_MORE
]
EXPRESSIONS = st.recursive(
    st.sampled_from([*NAMES, "churn(old)", "count", "tp", "fp(of=old)", "2", "(-0.5)"]),
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*/"), inner),
        st.builds("({} ** {})".format, inner, st.sampled_from([-2, -1, 0.5, 2, 3])),
        st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner),
        st.builds("{}({}, by=g)".format, st.sampled_from(["gap", "ratio", "geomean"]), inner),
        st.builds("({0} / ({0} + {1}))".format, inner, inner),
        st.builds("abs({})".format, inner),
        st.builds("({})[score > 0.3]".format, inner),
    ),
    max_leaves=4,
)


@settings(max_examples=15)
@given(st.lists(EXPRESSIONS, min_size=12, max_size=12), st.sampled_from([8, 12, 400]))
def test_the_range_holds_every_value(texts, rows):
    figures = fairpost.report(ROWS.slice(0, rows), metric=texts).metrics
    for text in texts:
        span, value = range_of(parse_expression(text).node, 2), figures[text].value
        if value is not None:
            slack = 1e-9 * max(1, abs(value))
            assert span.low - slack <= value <= span.high + slack, text


def test_every_command_refuses():
    policy = fairpost.constrain(ROWS, require="demographic_parity(g) <= 1").policy
    for run, hint in (
        (lambda: fairpost.check(ROWS, threshold=0.5, require="fpr <= 1"), "0.01"),
        (lambda: fairpost.check(ROWS, require="brier <= 1.5"), "0.015"),
        (lambda: fairpost.apply(policy, ROWS, require="selection_rate <= 1"), "0.01"),
        (lambda: fairpost.constrain(ROWS, require="selection_rate <= 25"), "0.25"),
        (lambda: fairpost.constrain(ROWS, require="fpr <= 0.1", sweep="1,5"), "0.05"),
        (lambda: fairpost.regress(ROWS, group="g", require="r2 <= 80"), "0.8"),
    ):
        with pytest.raises(FairpostError, match=f"write .* <= {hint}"):
            run()
    assert fairpost.apply(policy, ROWS).report.status == 0


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("report", {}),
        ("check", {"require": "selection_rate <= 0.3"}),
        ("constrain", {"require": "selection_rate <= 0.3"}),
        ("prepend", {"using": "g"}),
        ("prepend", {"using": "g", "candidate": ["score", "old"]}),
    ],
)
def test_a_threshold_must_be_on_the_scores_scale(command, options):
    run = getattr(fairpost, command)
    with pytest.raises(FairpostError, match=r"write --threshold 0\.5\."):
        run(ROWS, threshold=50, **options)
    points = ROWS.set_column(1, "score", pa.array(300 + 500 * SCORE))
    run(points, threshold=550, **options)
    if "candidate" not in options:
        with pytest.raises(FairpostError, match="on that scale"):
            run(points, threshold=0.5, **options)


def test_the_program_suggests_the_share(fairpost):
    text, asked = "score\n0.9\n0.1\n", ["check", "-", "--require=selection_rate <= 0.5"]
    assert "0.01" in fairpost(*asked, "--threshold=1", stdin=text, status=2).stderr
    fairpost(*asked, "--threshold=50", stdin=text + "70\n")


@pytest.mark.parametrize(
    ("scores", "slip", "meant"),
    [
        (100 * SCORE, 0.5, 5),
        (100 * SCORE, 700, 120),
        (500 + 300 * SCORE, 66, 400),
        (500 + 300 * SCORE, 6600, 900),
        (8 * SCORE - 4, 50, 0.5),
        (1000 * SCORE**4, 50_000, 0.5),
    ],
)
def test_a_threshold_that_slipped_cannot_pass_for_parity(scores, slip, meant):
    rows, rule = ROWS.set_column(1, "score", pa.array(scores)), "demographic_parity(g) <= 0.2"
    with pytest.raises(FairpostError, match="on that scale"):
        fairpost.check(rows, threshold=slip, require=rule)
    assert fairpost.check(rows, threshold=meant, require=rule).status == 0


@pytest.mark.parametrize(
    "figure",
    [
        "sum(score)[decision == 1] / sum(score)",
        "average(decision)",
        "gap(average(label), by=g) + 0 * fpr",
        "sum(decision) / count",
    ],
)
def test_a_share_written_with_amounts_has_a_range_too(figure):
    with pytest.raises(FairpostError, match=r"write .* <= 0\.8\."):
        fairpost.check(ROWS, threshold=0.5, require=f"{figure} <= 80")
    with pytest.raises(FairpostError, match=r"write .* <= 0\.8\."):
        fairpost.constrain(ROWS, require=f"{figure} <= 80", confidence="none")
    assert fairpost.check(ROWS, threshold=0.5, require=f"{figure} <= 0.8").status == 0


def test_other_amounts_have_none():
    gains = "sum(score - 0.4)[decision == 1] / sum(score - 0.4) <= 2"
    rules = [
        gains,
        "sum(score) >= 0",
        "average(old) <= 5",
        "average(decision) - average(label) <= 0.3",
    ]
    assert fairpost.check(ROWS, threshold=0.5, require=rules).status == 0
