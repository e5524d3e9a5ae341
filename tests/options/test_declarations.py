"""Each option is declared once, so every route has it, and checks it."""

import inspect
import pickle
import pydoc
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fairpost as fp
from fairpost.cli.commands import FUNCTIONS, command
from fairpost.options.kinds import Rows
from fairpost.options.repeated import Columns

ROWS = pd.DataFrame({"g": list("aabb"), "label": [1, 0, 1, 0], "decision": [1, 0, 0, 0]})
EVERY = [
    (function.options, option)
    for function in FUNCTIONS.values()
    for option in function.options.declared().values()
]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_command_and_the_function_have_the_same_options(name):
    function = getattr(fp, name)
    keywords = {
        keyword: parameter.default
        for keyword, parameter in inspect.signature(function).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY
    }
    flags = {param.name for param in command(name).params if param.opts[0].startswith("-")}
    assert set(keywords) == flags - {"spec", "debug", "list_metrics"}
    defaults = {"as_": "decision"} if name == "export" else {"format": "text"}  # it has no report
    assert defaults.items() <= keywords.items()
    assert name in dir(fp)
    assert all(keyword in pydoc.render_doc(function) for keyword in keywords)
    assert pickle.loads(pickle.dumps(function)) is function


def test_no_option_takes_a_value_of_no_known_kind():
    for kind, option in EVERY:
        if not isinstance(option, Rows):
            with pytest.raises(fp.FairpostError, match=option.flag):
                kind(**{option.name: object()})


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"max_excluded": 10}, "from 0 to 1"),
        ({"max_excluded": float("nan")}, "from 0 to 1"),
        ({"jobs": -1}, "1 or more"),
        ({"jobs": 1.5}, "a whole number"),
        ({"jobs": True}, "a whole number"),
        ({"threshold": [0.3, 0.7]}, "takes one value"),
        ({"threshold": float("inf")}, "a finite number"),
        ({"min_group_size": -5}, "0 or more"),
        ({"quiet": "no"}, "true or false"),
        ({"format": "jsno"}, 'Did you mean "json"'),
        ({"requier": 3}, 'Did you mean "require"'),
        ({"spec": "rules.toml"}, "for the command line"),
        ({"bins": {"age": [40, 20]}}, "rising edges"),
        ({"metric": [len]}, "as text"),
        ({"label": ROWS.label}, "column's name"),
        ({"label": [1, 0, 1, 0]}, "column's name"),
        ({"weight": np.ones(4)}, "column's name"),
        ({"group": ROWS.g}, "column's name"),
        ({"group": ROWS[["g"]]}, "column's name"),
        ({"group": pl.Series(list("aabb"))}, "column's name"),
        ({"score": pa.array([0.1] * 4)}, "column's name"),
        ({"score": [0.1] * 4}, "column's name"),
    ],
    ids=lambda value: value if isinstance(value, str) else next(iter(value)),
)
def test_a_wrong_value_is_refused_with_the_way_out(keywords, message):
    with pytest.raises(fp.FairpostError, match=message):
        fp.check(ROWS, require="accuracy >= 0.5", **keywords)


@pytest.mark.parametrize("group", ["g", ["g"], ("g",), {"g"}, ROWS.columns[:1], np.str_("g")])
def test_names_come_singly_or_in_any_list(group):
    report = fp.report(data=ROWS, group=group, jobs=np.int64(1), min_group_size=None)
    assert [row["rows"] for row in report.table("by:g").records()] == [2, 2]


def test_every_list_of_columns_refuses_their_values():
    for kind, option in EVERY:
        if isinstance(option, Columns):
            with pytest.raises(fp.FairpostError, match="column's name"):
                kind(**{option.name: ROWS.g})


def test_a_type_checker_sees_the_keywords(tmp_path):
    pytest.importorskip("mypy")
    lines = {
        'fairpost.constrain("x", require=["a"], using="g", seed=1).policy.apply("y").rows': True,
        'fairpost.report("x", bins={"age": [25]}, threshold=0.5, label=None).findings': True,
        'fairpost.apply("p.json", "x", unseen="pooled").status': True,
        'fairpost.constrain("x", requier=3)': False,
        'fairpost.constrain("x", seed="a")': False,
        'fairpost.check("x", threshold=[0.3, 0.7])': False,
        'fairpost.Policy.load("p").apply("x", using="g")': False,
        'fairpost.report("x").policy': False,
        'fairpost.reprot("x")': False,
    }
    (tmp_path / "user.py").write_text("\n".join(["import fairpost", *lines]))
    root = Path(fp.__file__).parents[1]
    checker = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent"]
    checked = subprocess.run([*checker, tmp_path / "user.py"], cwd=root, capture_output=True)
    for number, (line, right) in enumerate(lines.items(), 2):
        assert (f"user.py:{number}: error" not in checked.stdout.decode()) == right, line
