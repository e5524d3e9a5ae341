"""sum, average and std against pandas, and the gaps that adapt to the task."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fairpost
from fairpost.errors import FairpostError


@pytest.fixture(scope="module")
def rows():
    random, size = np.random.default_rng(0), 4000
    score, loan = random.random(size).round(3), random.lognormal(11, 0.6, size).round()
    return pd.DataFrame(
        {
            "score": score,
            "label": (random.random(size) < score).astype(int),
            "race": random.choice(["a", "b", "c"], size, p=[0.6, 0.3, 0.1]),
            "loan": loan,
            "cost": loan * random.normal(0.9, 0.02, size),
            "fee": np.where(random.random(size) < 0.2, np.nan, random.normal(0, 50, size)),
            "w": random.integers(0, 4, size),
        }
    )


def figure(rows, text, **options):
    return fairpost.report(rows, metric=[text], **options).metrics[text]


EXPECTED = {
    "sum(loan)": lambda r: r.loan.sum(),
    "average(fee)": lambda r: r.fee.mean(),
    "std(fee)": lambda r: r.fee.std(ddof=0),
    "std(fee + 1e11)": lambda r: (r.fee + 1e11).std(ddof=0),
    'sum(-loan / cost + abs(col("fee")) ** 0.5)': lambda r: (
        r.fee.abs() ** 0.5 - r.loan / r.cost
    ).sum(),
    "average(min(fee, 0))": lambda r: r.fee.clip(upper=0).mean(),
    "sum(loan)[decision == 0 and label == 1]": lambda r: r.loan[
        (r.score <= 0.5) & (r.label == 1)
    ].sum(),
    "sum(loan * (1 - decision))": lambda r: r.loan[r.score <= 0.5].sum(),
    "average(decision)": lambda r: (r.score > 0.5).mean(),
    "gap(average(loan), by=race)": lambda r: np.ptp(r.groupby("race").loan.mean()),
    "max(std(loan)[fee > 0], by=race)": lambda r: (
        r[r.fee > 0].groupby("race").loan.std(ddof=0).max()
    ),
}


@pytest.mark.parametrize("weighted", [False, True])
def test_each_figure_is_that_of_pandas(rows, weighted):
    report = fairpost.report(rows, metric=list(EXPECTED), **({"weight": "w"} if weighted else {}))
    repeated = rows.loc[rows.index.repeat(rows.w)] if weighted else rows
    for text, expected in EXPECTED.items():
        found = report.metrics[text]
        assert found.value == pytest.approx(
            expected(repeated), rel=1e-6 if "1e11" in text else 1e-11
        )
        assert found.low < found.value < found.high


def test_intervals_are_near_the_textbook_ones_in_any_row_order(rows):
    table = rows.assign(rate=5 + rows.fee / 1e4)
    rate = table.rate.dropna()
    residual = rows.cost - rows.loan * rows.cost.sum() / rows.loan.sum()
    errors = {
        "average(rate)": stats.sem(rate),
        "std(rate)": rate.std() / np.sqrt(2 * len(rate)),
        "sum(loan)": stats.sem(rows.loan) * len(rows),
    }
    for text, error in errors.items():
        found, again = figure(table, text), figure(table[::-1], text)
        assert 0.95 < (found.high - found.low) / (2 * 1.96 * error) < 1.35
        assert (again.low, again.high) == pytest.approx((found.low, found.high), rel=1e-6)
    # Amounts that move together leave their quotient far surer than either is.
    found, alone = figure(rows, "sum(cost) / sum(loan)"), stats.sem(rows.loan) / rows.loan.mean()
    assert (
        stats.sem(residual) / rows.loan.mean() < (found.high - found.low) / (2 * 1.96) < alone / 2
    )


def test_a_person_in_several_rows_counts_once(rows):
    repeated = rows.assign(id=rows.index).loc[rows.index.repeat(9)]
    once, keyed = figure(rows, "average(loan)"), figure(repeated, "average(loan)", key=["id"])
    assert keyed.high - keyed.low == pytest.approx(once.high - once.low, rel=0.2)


def test_flags_give_the_figures_of_their_rows(rows):
    table = rows.assign(i_x=rows.race != "a", i_y=rows.w > 1)
    found = figure(table, 'average(loan)[who == "y"]', group_flags={"who": "i_*"})
    plain = figure(rows[rows.w > 1], "average(loan)")
    assert found.value == pytest.approx(plain.value)
    assert found.high - found.low == pytest.approx(plain.high - plain.low, rel=0.1)


def test_a_gate_is_exact_at_the_limit_and_unsure_of_empty_amounts(rows):
    def verdict(text):
        return fairpost.check(rows, require=[text]).verdicts[0]

    total = rows.loan.sum()
    assert verdict(f"sum(loan) <= {total}").outcome == "pass"
    assert verdict(f"sum(loan) < {total}").outcome == "fail"
    assert verdict(f"sum(loan) <= {total - 1}").outcome == "fail"
    assert "have no fee" in verdict("average(fee) <= 100").reason


def test_amounts_that_do_not_vary_give_zeros(rows):
    table = rows.assign(none=0, tenth=0.1)
    assert figure(table, "sum(none)").value == figure(table, "std(tenth)").value == 0
    assert figure(table, "sum(loan) / sum(none)").reason == "a division by zero"


def test_missing_reaches_amounts(rows):
    marked = rows.fillna({"fee": -999})
    assert figure(marked, "average(fee)", missing=["-999"]) == figure(rows, "average(fee)")


def test_an_amount_of_a_few_rows_is_suppressed(rows):
    table = rows.assign(bonus=np.where(rows.index < 3, 7.0, np.nan))
    assert "suppressed" in figure(table, "average(bonus)", suppress=10, group=["race"]).reason


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("sum(loan / w)", 'column "w": "0" leaves loan / w without a finite value'),
        ("sum(race)", "is not a number"),
        ("sum(lone)", "loan"),
        ("sum(3)", "names no column"),
        ("sum(loan[w > 1])", "after the brackets"),
        ("average", "takes one column"),
    ],
)
def test_a_bad_amount_is_refused(rows, text, words):
    with pytest.raises(FairpostError, match=words):
        figure(rows, text)


def test_a_regression_has_the_parity_of_its_means(rows):
    table = rows[["race", "cost", "loan"]].rename(columns={"cost": "decision", "loan": "label"})
    means = table.groupby("race")[["decision", "label"]].mean()
    assert figure(table, "demographic_parity(race)").value == pytest.approx(np.ptp(means.decision))
    of_label = figure(table, "demographic_parity(race, of=label)").value
    assert of_label == pytest.approx(np.ptp(means.label))
    assert fairpost.check(table, require=["demographic_parity(race) <= 5"]).status == 1


@pytest.mark.parametrize("text", ["std(decision)", "average(loan)", "mse[decision > 1]"])
def test_regress_refuses_what_it_cannot_steer_by(rows, text):
    with pytest.raises(FairpostError, match="regress steers by errors"):
        fairpost.regress(rows, label="loan", using=["race"], minimize=text)


def test_numbers_with_no_label_are_averaged_by_group(rows):
    report = fairpost.report(rows[["race", "cost"]], decision="cost", group=["race"])
    records = next(s for s in report.sections if s.key == "by:race").records()
    means = {row["race"]: row["average(decision)"].value for row in records}
    assert means == pytest.approx(rows.groupby("race").cost.mean().to_dict())


def test_with_many_classes_a_gap_is_the_worst_ones(rows):
    random = np.random.default_rng(1)
    label, guess = random.choice(["cat", "dog", "fox"], (2, len(rows)))
    guess = np.where((rows.race == "c") & (random.random(len(rows)) < 0.4), "fox", guess)
    table = pd.DataFrame({"race": rows.race, "label": label, "decision": guess})

    def gap(name, among):
        return np.ptp((table.decision == name)[among].groupby(table.race).mean())

    classes, everyone = ["cat", "dog", "fox"], table.label != ""
    opportunity = max(gap(c, table.label == c) for c in classes)
    expected = {
        "demographic_parity(race)": max(gap(c, everyone) for c in classes),
        "equal_opportunity(race)": opportunity,
        "equalized_odds(race)": max(opportunity, *(gap(c, table.label != c) for c in classes)),
    }
    report = fairpost.report(table, metric=list(expected))
    assert {text: found.value for text, found in report.metrics.items()} == pytest.approx(expected)
    assert 'the worst class sets the gap: selection_rate("fox")' in str(report)
    one = figure(table, "demographic_parity(race)", positive="cat").value
    assert one == pytest.approx(gap("cat", everyone))


def test_rows_without_an_amount_are_counted_in_reports_and_fits():
    score = np.linspace(0.01, 0.99, 60)
    loan = [None if x > 0.92 else 100 * x for x in score]
    rows = pd.DataFrame({"score": score, "label": (score > 0.5) * 1, "loan": loan})
    fit = fairpost.constrain(rows, maximize="sum(loan)[decision == 0] - count[decision == 1]")
    for report in (fairpost.report(rows, metric="sum(loan)"), fit.report):
        assert f"{loan.count(None)} with no loan" in str(report)


@pytest.mark.parametrize(
    "amount", ["one", "loan * (1 - one)", "few", "max(loan - 98, 0)", "loan * decision"]
)
def test_suppress_refuses_an_amount_that_picks_out_rows(amount):
    loan = np.arange(100)
    columns = {"loan": loan, "one": (loan == 5) * 1, "few": loan * (loan < 5)}
    rows = pd.DataFrame({**columns, "decision": loan % 2, "label": loan // 50})
    with pytest.raises(FairpostError, match="picks out rows"):
        fairpost.report(rows, metric=f"sum({amount})[label == 0]", suppress=10)
    plain = {"sum(2 * loan)": 9900, "average(decision)": 0.5, "average(label)": 0.5}
    figures = fairpost.report(rows, metric=list(plain), suppress=10).metrics
    assert {text: figure.value for text, figure in figures.items()} == plain


def test_a_fit_does_not_take_empty_amounts_as_free():
    random = np.random.default_rng(0)
    score = random.uniform(size=1000)
    loan = np.where(score > 0.6, np.nan, 100.0)
    rows = pd.DataFrame({"score": score, "loan": loan, "label": (random.random(1000) < score) * 1})

    def approved(limit, subset=""):
        budget = f"sum(loan)[decision == 0{subset}] <= {limit}"
        fit = fairpost.constrain(rows, favorable=0, maximize="favorable_rate", require=budget)
        return (fit.rows.decision == 0).sum()

    assert approved(30_000) == 300
    with pytest.raises(
        fairpost.FairpostError, match="of the rows where decision == 0 have no loan"
    ):
        approved(90_000)
    assert approved(90_000, " and not missing(loan)") == 1000
