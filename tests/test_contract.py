"""What holds for every command: files as people save them give the clean file's result, and
faults give one line with the place and the value."""

import gzip
import io
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import fairpost as fp
from fairpost.reports.formats import render

_random = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "id": np.arange(400) + 1000,
        "zone": _random.choice(["Zürich", "Genève"], 400, p=[0.6, 0.4]),
        "score": _random.integers(1, 100, 400) / 100,
        "w": _random.integers(1, 4, 400),
        "note": "x",
    }
)
ROWS["label"] = (_random.random(400) < ROWS.score * np.where(ROWS.zone == "Zürich", 1, 0.5)) * 1
PARITY = "demographic_parity(zone) <= 0.05"
COMMANDS = {
    "report": {"group": "zone"},
    "check": {"threshold": 0.5, "require": PARITY},
    "derandomize": {"key": "id", "group": "zone"},
    "constrain": {"key": "id", "using": "zone", "require": PARITY},
    "postshift": {"key": "id", "using": "zone", "maximize": "gmean", "oracle": ROWS},
    "prepend": {"using": "zone", "epsilon": "0.01"},
    "calibrate": {"using": "zone"},
    "regress": {"using": "zone"},
    "apply": {},
}
FITS = ["constrain", "postshift", "prepend", "calibrate", "regress"]
every_command = pytest.mark.parametrize("command", COMMANDS)
POLICY = fp.constrain(ROWS, weight="w", **COMMANDS["constrain"]).policy
CLEAN = {}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(command, data, **options):
    """The report as JSON, and the written rows."""
    options = {**COMMANDS[command], "weight": "w", **options}
    if command in ("report", "check"):
        return json.loads(render(getattr(fp, command)(data, **options), "json")), None
    workflow = POLICY.apply if command == "apply" else getattr(fp, command)
    result = workflow(data, output="out.parquet", keep="id", **options)
    rows = pd.read_parquet("out.parquet").set_axis(["id", "decision"], axis=1)
    return json.loads(render(result.report, "json")), rows


def outcome(command, data, **options):
    figure = "mse" if command == "regress" else "accuracy"
    asked = [figure, f"gap({figure}, by=zone)", f'{figure}[zone == "zürich "]', "count"]
    report, rows = run(command, data, metric=asked, **options)
    figures = [report["status"], *(m["value"] for m in report["metrics"].values())]
    if rows is None:
        return figures
    rows = rows.iloc[np.argsort(rows.id.astype(float))]
    spelled = (
        rows.decision.astype(str)
        .str.lower()
        .replace({"yes": "1", "true": "1", "no": "0", "false": "0"})
    )
    return [*figures, *spelled.astype(float)]


def text(content, name="rows.csv", encoding="utf-8"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return name


def csv(rows=ROWS, **options):
    return rows.to_csv(**{"index": False} | options)


def parquet(**columns):
    table = pa.table({**{name: pa.array(ROWS[name]) for name in ROWS}, **columns})
    pq.write_table(table, "rows.parquet")
    return "rows.parquet"


def hive():
    ROWS.to_parquet("parts", partition_cols=["zone"], index=False)
    Path("parts/_SUCCESS").touch()
    Path("parts/.part.crc").write_bytes(b"\xff\x00")
    return "parts"


def respelled():
    others = np.where(ROWS.zone == "Zürich", " ZU\u0308RICH ", "genève")
    return ROWS.assign(zone=np.where(ROWS.index % 5, ROWS.zone, others))


SAVED = {
    "commas": lambda: text(csv()),
    "tabs": lambda: text(csv(sep="\t"), "rows.tsv"),
    "semicolons": lambda: text(csv(sep=";", decimal=",")),
    "pipes": lambda: text(csv(sep="|")),
    "bom and crlf": lambda: text(csv(lineterminator="\r\n"), encoding="utf-8-sig"),
    "quoted line breaks": lambda: text(csv(ROWS.assign(note='a,\n"b"'), quoting=1)),
    "blank rows": lambda: text("\n" + csv().replace("\n", "\n\n,,,,,\n  \n", 9) + ",,,,,\n\n"),
    "title": lambda: text("Scores, second quarter\nMade 2024-07-01,,,,,\n\n" + csv()),
    "gzip": lambda: text(gzip.compress(csv().encode()), "rows.csv.gz"),
    "zstd": lambda: text(pa.compress(csv().encode(), "zstd", asbytes=True), "rows.csv.zst"),
    "index and repeated names": lambda: text(
        csv(ROWS.assign(x=1).rename(columns={"x": "note"}), index=True)
    ),
    "letter case and spaces": lambda: text(
        csv(respelled().rename(columns=lambda c: f" {c.upper()}"))
    ),
    "labels 1.0": lambda: text(csv(ROWS.astype({"label": float, "id": float}))),
    "labels Yes": lambda: text(csv(ROWS.assign(label=np.where(ROWS.label, "Yes", "No")))),
    "labels mixed": lambda: text(
        csv(
            ROWS.assign(
                label=np.where(ROWS.index % 3, ROWS.label, np.where(ROWS.label, "TRUE", "no"))
            )
        )
    ),
    "percentages": lambda: text(csv(ROWS.assign(score=[f"{s:.0%}" for s in ROWS.score]))),
    "exponents": lambda: text(csv(float_format="%.1e")),
    "shuffled": lambda: text(csv(ROWS.sample(frac=1, random_state=1).iloc[:, ::-1])),
    "dictionary and boolean": lambda: parquet(
        zone=pa.array(ROWS.zone).dictionary_encode(), label=pa.array(ROWS.label == 1)
    ),
    "decimal and view": lambda: parquet(
        score=[Decimal(str(s)) for s in ROWS.score],
        zone=pa.array(list(ROWS.zone), pa.string_view()),
    ),
    "float32 and nested": lambda: parquet(
        score=pa.array(ROWS.score, pa.float32()), note=[{"a": [1]}] * len(ROWS)
    ),
    "hive": hive,
}


@every_command
@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(command, form):
    if command not in CLEAN:
        CLEAN[command] = outcome(command, ROWS)
    assert outcome(command, SAVED[form]()) == pytest.approx(CLEAN[command], abs=1e-6)


@every_command
@pytest.mark.parametrize("encoding", ["utf-16", "windows-1252"])
def test_other_encodings_are_asked_for_by_name(command, encoding):
    with pytest.raises(fp.FairpostError, match="--encoding"):
        run(command, text(csv(), encoding=encoding))
    assert outcome(command, "rows.csv", encoding=encoding) == pytest.approx(outcome(command, ROWS))


@every_command
def test_merged_spellings_are_listed(command):
    merged = run(command, respelled())[0]["judged"]["merged_spellings"]
    assert merged == {"zone": [["Genève", "genève"], ["Zürich", " ZU\u0308RICH "]]}


def spoiled(column, value):
    rows = ROWS.astype({column: object})
    rows.loc[40, column] = value
    return text("A title\n\n" + csv(rows))


FAULTS = [
    ("score", ""),
    ("score", "inf"),
    ("score", "n/a"),
    ("score", "high"),
    ("w", "-1"),
    ("label", "maybe"),
]


@every_command
@pytest.mark.parametrize(("column", "value"), FAULTS)
def test_a_bad_cell_is_named_or_skipped(command, column, value):
    with pytest.raises(fp.FairpostError, match=f'^rows.csv, line 44, column "{column}": .*{value}'):
        run(command, spoiled(column, value))
    assert [path.name for path in Path().iterdir()] == ["rows.csv"]
    report, rows = run(command, "rows.csv", skip_invalid=True)
    assert (report["judged"]["rows"], report["judged"]["rows_skipped"]) == (400, 1)
    assert rows is None or np.flatnonzero(rows.decision.isna()).tolist() == [40]


@pytest.mark.parametrize("command", ["report", "derandomize", "postshift", "apply"])
def test_a_probability_past_rounding_is_refused(command):
    run(command, spoiled("score", "1.00001"))
    with pytest.raises(fp.FairpostError, match=r'line 44, column "score": "1\.7"'):
        run(command, spoiled("score", "1.7"))


def truncated_parquet():
    buffer = io.BytesIO()
    ROWS.to_parquet(buffer)
    return text(buffer.getvalue()[:-50], "rows.parquet")


BROKEN = {
    "line 402.* 2 cells": lambda: text(csv() + "1400,Zür"),
    "line 3.* 7 cells": lambda: text(csv().replace("\n1001,", "\n1001,extra,")),
    "never closes": lambda: text(
        csv(ROWS[["id", "zone", "score", "w", "label", "note"]]).replace(",x\n1300", ',"x\n1300')
    ),
    "truncated": lambda: text(gzip.compress(csv().encode())[:-30], "rows.csv.gz"),
    "Parquet.*truncated": truncated_parquet,
    "names 2 columns": lambda: text(csv(ROWS.assign(Score=0.5))),
    "longer than the limit": lambda: text(csv() + "1," * 3_000_000 + "\n" + csv()),
    "--decimal": lambda: spoiled("w", "1,500"),
    "does not exist": lambda: "nothing.csv",
}


@every_command
@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_file_is_refused_with_its_cause(command, cause):
    with pytest.raises(fp.FairpostError, match=cause):
        run(command, BROKEN[cause]())


@pytest.mark.parametrize("command", ["constrain", "postshift", "prepend"])
def test_a_score_that_runs_the_wrong_way(command):
    flipped = ROWS.assign(score=(1 - ROWS.score).round(2))
    oracle = {"oracle": flipped} if command == "postshift" else {}
    with pytest.raises(fp.FairpostError, match=r"wrong way.*--lower-is-positive"):
        run(command, flipped, **oracle)
    mended = outcome(command, flipped, lower_is_positive=True, **oracle)
    assert mended[1] == pytest.approx(outcome(command, ROWS)[1], abs=0.02)


@pytest.mark.parametrize(
    ("command", "options"),
    [
        *((command, {}) for command in [*FITS, "derandomize"]),
        ("prepend", {"loss": "log"}),
        ("prepend", {"loss": "squared", "candidate": "score"}),
    ],
)
def test_apply_repeats_a_fit_in_the_other_format(command, options):
    single = parquet(score=pa.array(ROWS.score, pa.float32()))
    fitted = run(command, single, policy="p.json", **options)[1]
    applied = fp.apply("p.json", text(csv()), output="again.csv")
    assert applied.status == 0
    again = pyarrow.csv.read_csv("again.csv")["decision"]
    assert again.to_pylist() == fitted.decision.tolist()


@pytest.mark.parametrize("command", FITS)
def test_a_value_that_the_fit_never_saw(command):
    policy = getattr(fp, command)(ROWS, **COMMANDS[command]).policy
    new = ROWS.assign(zone=np.where(ROWS.index < 30, "Bern", ROWS.zone))
    if command not in ("prepend", "calibrate"):
        with pytest.raises(fp.FairpostError, match=r"row 1.*Bern.*--unseen pooled"):
            policy.apply(new)
    pooled = policy.apply(new, unseen="pooled")
    assert "30 rows with a value that the fit never saw" in str(pooled.report)
    assert len(set(pooled.rows["decision"][:30])) > 1


@pytest.mark.parametrize("command", [*FITS, "derandomize"])
def test_no_rows_and_no_group_values(command):
    if command != "derandomize":
        with pytest.raises(fp.FairpostError, match=r"no .*rows"):
            run(command, text(csv(ROWS[:0])))
    holed = ROWS.assign(zone=np.where(ROWS.index % 20, ROWS.zone, None))
    report, rows = run(command, holed)
    assert (report["judged"]["rows_without_group"], rows.decision.notna().sum()) == (20, 400)
