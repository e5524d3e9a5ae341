"""Dates in subsets and under --bins, against pandas; and --missing in columns of numbers."""

import numpy as np
import pandas as pd
import pytest

import fairpost
from fairpost.errors import FairpostError
from fairpost.options.repeated import PERIODS
from fairpost.tables import dates


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    minutes = pd.to_timedelta(random.integers(0, 200 * 24 * 60, 600), "min")
    day = pd.Series(pd.Timestamp("2026-10-20") + minutes).where(random.random(600) > 0.05)
    return pd.DataFrame({"day": day, "decision": random.integers(0, 2, 600)})


def value(rows, text, **options):
    return fairpost.report(rows, metric=[text], **options).metrics[text].value


def sizes(rows, column, **options):
    report = fairpost.report(rows, group=[column], **options)
    return {row[0]: row[1] for row in report.table(f"by:{column}").rows}


SPELLINGS = {
    "timestamp": lambda day: day,
    "seconds": lambda day: day.astype("datetime64[s]"),
    "zoned": lambda day: day.dt.tz_localize("Etc/GMT+5"),
    "date": lambda day: day.dt.date,
    **{
        form: lambda day, form=form: day.dt.strftime(form)
        for form in (
            "%Y-%m-%d",
            "%Y-%m-%dT%H:%M:%S-05:00",
            "%Y/%m/%d %H:%M",
            "%Y%m%d",
            "%d %b %Y",
            "%B %d, %Y %I:%M %p",
        )
    },
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_selects_the_same_rows(rows, spelling):
    table = rows.assign(day=SPELLINGS[spelling](rows.day))
    inside = (rows.day >= "2027-01-01") & (rows.day < "2027-02-15")
    assert value(table, 'count["2027-01-01" <= day < "2027-02-15"]') == inside.sum()
    assert value(table, 'count[not day >= "2027-01-01"]') == (rows.day < "2027-01-01").sum()
    months = rows.day.dt.strftime("%Y-%m").fillna("(missing)").value_counts().to_dict()
    assert sizes(table, "day", bins={"day": "month"}) == months


@pytest.mark.parametrize(
    ("period", "name"),
    [
        ("day", lambda day: day.strftime("%Y-%m-%d")),
        ("week", lambda day: day.strftime("%G-W%V")),
        ("quarter", lambda day: day.to_period("Q").strftime("%Y-Q%q")),
        ("year", lambda day: day.strftime("%Y")),
    ],
)
def test_periods_are_those_of_pandas_in_order(rows, period, name):
    known = rows.dropna()
    expected = known.day.map(name).value_counts().sort_index()
    assert list(sizes(known, "day", bins={"day": period}).items()) == list(expected.items())


def test_the_option_knows_every_period():
    assert tuple(dates.PERIODS) == PERIODS


def test_a_time_with_a_zone_is_an_instant(rows):
    zoned = rows.assign(day=rows.day.dt.tz_localize("Etc/GMT+5"))
    text = 'count[day >= "2027-01-01T00:00+11:00"]'
    expected = (zoned.day >= pd.Timestamp("2027-01-01T00:00+11:00")).sum()
    assert value(zoned, text) == value(zoned.astype({"day": "string"}), text) == expected
    with pytest.raises(FairpostError, match="names no zone"):
        value(rows, text)


def test_a_date_equals_its_midnight(rows):
    days = rows.assign(day=rows.day.dt.normalize())
    first = days.day.dropna().iloc[0]
    assert value(days, f'count[day == "{first.date()}"]') == (days.day == first).sum()


@pytest.mark.parametrize("options", [{}, {"skip_invalid": True}])
def test_an_ambiguous_date_is_refused(rows, options):
    table = rows.assign(day=rows.day.dt.strftime("%d/%m/%Y"))
    with pytest.raises(FairpostError, match="day or its month first"):
        value(table, 'count[day >= "2027-01-01"]', **options)
    with pytest.raises(FairpostError, match="day or its month first"):
        value(rows, 'count[day >= "03/04/2027"]', **options)


def test_a_cell_that_is_no_date_is_named_or_missing():
    table = pd.DataFrame({"day": ["2027-01-05", "soon", "9999-12-31"], "decision": [0, 1, 1]})
    with pytest.raises(FairpostError, match='"soon" is not a date'):
        sizes(table, "day", bins={"day": "year"})
    found = sizes(table, "day", bins={"day": "year"}, missing=["soon", "9999-12-31"])
    assert found == {"2027": 1, "(missing)": 2}


@pytest.mark.parametrize("mark", [-999, -999.0, "-999.00", "unknown"])
def test_missing_reaches_bins_and_order_tests(mark):
    age = pd.Series([20, 50, mark, 30])
    table = pd.DataFrame({"age": age.astype(type(mark)), "decision": [0, 1, 1, 0]})
    options = {"bins": {"age": [40]}, "missing": ["-999", "Unknown"]}
    assert sizes(table, "age", **options) == {"under 40": 2, "40 and over": 1, "(missing)": 1}
    assert value(table, "count[age < 40]", group=["age"], **options) == 2
