"""Whatever is typed or saved gives the right value, or an error of the project's own."""

import json
import random
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fairpost
from fairpost import FairpostError
from fairpost.metrics.catalogue import CATALOGUE
from fairpost.metrics.language import parse_expression

ROWS = pa.table(
    {
        "g": ["a", "a", "b", "b", "", "c"],
        "age": [20, 30, 40, None, 60, 70],
        "label": [1, 0, 1, 0, None, 0],
        "decision": [1, 0, 0, 1, 1, None],
        "score": [0.9, 0.1, 0.4, 0.6, 1.0, 0.0],
    }
)
SAVED = sorted((Path(__file__).parent / "policies").glob("*/*.json"))
leaves = st.sampled_from(
    [*CATALOGUE, "0", "-1", "0.5", "1e300", "churn(label)", 'tpr("0")', "impact_ratio(g)"]
)
forms = st.sampled_from(
    [
        *(f"({{0}} {sign} {{1}})" for sign in "+-*/"),
        *(f"({{0}}) ** {power}" for power in ("2", "0.5", "-3", "0", "100")),
        *(f"{name}({{0}}, by=g)" for name in ("gap", "ratio", "min", "mean", "geomean")),
        "abs({0})",
        "max({0}, {1})",
        '({0})[g == "a"]',
        "({0})[age > 99 or not age < 35]",
    ]
)
expressions = st.recursive(
    leaves, lambda inner: st.builds(str.format, forms, inner, inner), max_leaves=6
)


RANDOM = random.Random(0)
PEOPLE = [
    {"g": RANDOM.choice("abc"), "age": RANDOM.randint(18, 70)}
    | {column: RANDOM.randint(0, 1) for column in ("label", "decision")}
    for _ in range(600)
]


def share(counted, among=lambda row: True):
    return lambda rows: Fraction(sum(counted(r) for r in rows if among(r)), sum(map(among, rows)))


RATES = {
    "accuracy": share(lambda row: row["label"] == row["decision"]),
    "selection_rate": share(lambda row: row["decision"]),
    "base_rate": share(lambda row: row["label"]),
    "tpr": share(lambda row: row["decision"], lambda row: row["label"]),
    "precision": share(lambda row: row["label"], lambda row: row["decision"]),
}
SUBSETS = {"": lambda row: True, "[age < 45]": lambda row: row["age"] < 45}
COMPARISONS = {"gap": lambda v: max(v) - min(v), "ratio": lambda v: min(v) / max(v), "min": min}
SIGNS = {"+": Fraction.__add__, "-": Fraction.__sub__, "*": Fraction.__mul__}


@st.composite
def figures(draw):
    """An expression, with its value worked out row by row."""
    rate, subset = draw(st.sampled_from(list(RATES))), draw(st.sampled_from(list(SUBSETS)))
    rows, comparison = (
        list(filter(SUBSETS[subset], PEOPLE)),
        draw(st.sampled_from(["", *COMPARISONS])),
    )
    if not comparison:
        return rate + subset, RATES[rate](rows)
    values = [RATES[rate]([row for row in rows if row["g"] == g]) for g in "abc"]
    return f"{comparison}({rate}{subset}, by=g)", COMPARISONS[comparison](values)


def joined(left, sign, right):
    return f"({left[0]} {sign} {right[0]})", SIGNS[sign](left[1], right[1])


@settings(max_examples=60)
@given(
    st.recursive(
        figures(), lambda f: st.builds(joined, f, st.sampled_from(list(SIGNS)), f), max_leaves=4
    ),
    st.sampled_from([-0.001, 0.001]),
)
def test_valid_expressions_give_their_value_and_verdict(figure, off):
    text, value = figure
    # With counts on both sides, no limit is refused as one that cannot fail.
    require = f"{text} + tp - fp >= {float(value) + off:.9f} + tp - fp"
    report = fairpost.check(pa.Table.from_pylist(PEOPLE), require=require, metric=text)
    assert report.metrics[text].value == pytest.approx(float(value), abs=1e-12)
    assert report.status == (1 if off > 0 else 0)


@settings(max_examples=250)
@given(expressions)
def test_well_formed_expressions_give_a_verdict_or_a_clean_error(expression):
    with suppress(FairpostError):
        report = fairpost.check(
            ROWS, require=f"{expression} >= 0.5", metric=expression, confidence=0.9
        )
        figure = report.metrics[expression]
        assert (figure.value is None) == bool(figure.reason)
        assert "nan" not in str(report)


@settings(max_examples=300)
@given(
    expressions,
    st.integers(0, 60),
    st.integers(0, 3),
    st.text("()[]'\"=,.*<\\\0λ 9e_:\n", max_size=4),
)
def test_damaged_expressions(expression, place, cut, inserted):
    try:
        assert parse_expression(expression[:place] + inserted + expression[place + cut :]).node
    except FairpostError as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize(
    "text",
    [
        "9**9**9",
        "__import__('os').system('true')",
        "accuracy.real",
        "(lambda: 1)()",
        "(" * 500 + "tp" + ")" * 500,
        "-" * 3000 + "tp",
        "tp" + "+tp" * 5000,
        "1e999",
        "9" * 3000,
    ],
    ids=lambda text: text[:20],
)
def test_expressions_cannot_run_code_or_hang(text):
    with pytest.raises(FairpostError):
        parse_expression(text)


def test_towers_of_allowed_powers_end_quickly():
    tower = "(" * 30 + "accuracy" + " ** 100)" * 30
    assert fairpost.check(ROWS, require=f"{tower} <= accuracy", max_excluded=1).status == 0


def slots(node):
    for key in node if isinstance(node, dict) else range(min(len(node), 3)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from slots(node[key])


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_damaged_policies(path, tmp_path):
    chooser, refused = random.Random(0), 0
    odd = [None, -1, 0, 2, 10**30, 1e308, 0.5, "", "x", [], [[]], {}, True, ["a", "a"]]
    for _ in range(60):
        document = json.loads(path.read_text())
        node, key = chooser.choice(list(slots(document)))
        if chooser.random() < 0.25:
            del node[key]
        else:
            node[key] = chooser.choice(odd)
        (tmp_path / "p.json").write_text(json.dumps(document))
        try:
            policy = fairpost.Policy.load(tmp_path / "p.json")
            str(policy)
            policy.apply(
                path.with_suffix(".csv"), as_="again", explain=True, output=tmp_path / "o.csv"
            )
        except FairpostError:
            refused += 1
    assert 20 < refused < 60


def shuffled(node, chooser):
    if isinstance(node, dict):
        pairs = chooser.sample(list(node.items()), len(node))
        return {key: shuffled(value, chooser) for key, value in pairs}
    return [shuffled(item, chooser) for item in node] if isinstance(node, list) else node


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_a_policy_that_another_program_rewrote_decides_the_same(path, tmp_path):
    rows, chooser = pyarrow.csv.read_csv(path.with_suffix(".csv")), random.Random(0)
    for indent in (None, 0, 8):
        document = shuffled(json.loads(path.read_text()), chooser)
        (tmp_path / "p.json").write_text(json.dumps(document, indent=indent))
        decided = fairpost.Policy.load(tmp_path / "p.json").apply(rows, as_="again").rows
        for name in decided.column_names[rows.num_columns :]:
            saved = rows[name.replace("again", "decision")].to_pylist()
            assert decided[name].to_pylist() == pytest.approx(saved, abs=1e-12)
        assert decided.num_columns > rows.num_columns
