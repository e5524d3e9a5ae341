"""CSV is read as Python's csv module reads it, and comes back as it was typed."""

import bz2
import csv
import gzip
import io
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fairpost as fp
from fairpost.tables.read import csv as reading
from fairpost.tables.read.records import split


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def decide(text, output="out.csv", name="in.csv", **options):
    Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
    fp.derandomize(name, method="threshold", output=output, **options)
    return Path(output).read_bytes()


def parsed(text, separator=",", **dialect):
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=separator, **dialect))


@settings(max_examples=500)
@given(st.lists(st.sampled_from(['"', '""', ',"', '",', *",\n\r é\\", "a" * 30])).map("".join))
def test_any_text_splits_as_the_csv_module_splits_it(text):
    # Only a record outside quotes is whole, and then the csv module ends with the marker.
    text += "\nend\n"
    expected = [row or [""] for row in parsed(text)]
    records = split(text.encode(), ",")
    found = [records.cells(record) for record in range(len(records))]
    assert found == (expected if expected[-1] == ["end"] else expected[:-1])


def spark(cell, separator=","):
    if not set(cell) & set(f'"\r\n{separator}'):
        return cell
    return '"' + cell.replace("\\", "\\\\").replace('"', '\\"') + '"'


def doubled(cell, separator=","):
    return '"' + cell.replace('"', '""') + '"' if set(cell) & set(f'"\r\n{separator}') else cell


def always_quoted(cell, separator=","):
    return '"' + cell.replace('"', '""') + '"'


CELLS = st.text('ab,"\\\r\n\t é', max_size=6)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(CELLS, st.sampled_from(["0.25", "0.75"]), CELLS), min_size=1, max_size=8),
    st.sampled_from([spark, doubled, always_quoted]),
    st.sampled_from([",", "\t"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.booleans(),
    st.integers(1, 60),
)
def test_records_come_back_as_typed_wherever_the_blocks_end(
    tmp_path_factory, rows, spell, separator, line_break, ended, block
):
    rows = [("a", "score", "b"), ('say "hi"', "0.75", ""), *rows]
    lines = [separator.join(spell(cell, separator) for cell in row) for row in rows]
    decisions = ["decision", *(str(int(row[1] == "0.75")) for row in rows[1:])]
    text = line_break.join(lines) + line_break * ended
    whole = reading.CsvPart._chunks

    def chunks(part, last):
        data, first = b"".join(whole(part, last)), len(line_break.join(lines[:2]).encode()) + 2
        return iter([data[:first], *(data[i : i + block] for i in range(first, len(data), block))])

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("typed"))
        patch.setattr(reading.CsvPart, "_chunks", chunks)
        written = decide(text, "out.csv" if separator == "," else "out.tsv").decode()
        respelled = decide(text, "out.tsv" if separator == "," else "out.csv").decode()
    pairs = list(zip(lines, rows, decisions, strict=True))
    assert written == "".join(line + separator + new + line_break for line, _, new in pairs)
    other = "\t" if separator == "," else ","
    assert parsed(respelled, other) == [[*row, new] for _, row, new in pairs]


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        (r'"say \"hi\""', 'say "hi"'),
        (r'"5\""', '5"'),
        (r'"{\"a\": 1, \"b\": \"c\\\\d\"}"', r'{"a": 1, "b": "c\\d"}'),
        (r'"C:\my files\"', "C:\\my files\\"),
        (r'"{""a"": ""\""b\""""}"', r'{"a": "\"b\""}'),
        ("C:\\files\\", "C:\\files\\"),
        ("5'11\"", "5'11\""),
    ],
)
@pytest.mark.parametrize("rows", [1, 300])
def test_a_backslash_escapes_only_where_the_file_shows_it(typed, value, rows):
    text = "note,score\n" + f"{typed},0.9\n" * rows
    assert decide(text).decode() == "note,score,decision\n" + f"{typed},0.9,1\n" * rows
    decide(text, "out.parquet")
    assert pq.read_table("out.parquet")["note"].to_pylist() == [value] * rows


def test_escapes_that_first_show_after_the_first_block():
    text = "note,score\n" + "plain,0.1\n" * 250_000 + '"a \\"b\\", c",0.9\n'
    assert decide(text).endswith(b'plain,0.1,0\n"a \\"b\\", c",0.9,1\n')


def test_new_cells_are_escaped_as_the_file_escapes():
    text = 'label,score\n"a \\"b\\"",0.9\nc,0.1\n'
    assert decide(text, positive='a "b"').endswith(b'0.9,"a \\"b\\""\nc,0.1,c\n')


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("\ufeffTitle\n\ng,score\n\né,0.9\n,\n \n", {}, "g,score,decision\né,0.9,1\n"),
        (
            "g,score\r\né,0.9".encode("utf-16"),
            {"encoding": "utf-16"},
            "g,score,decision\r\né,0.9,1\r\n",
        ),
        (b"g,score\n\xe9,0.9\n", {"encoding": "windows-1252"}, "g,score,decision\né,0.9,1\n"),
        ("g;score\r\né;0,9\r\n", {}, 'g,score,decision\né,"0,9",1\n'),
        ('"g",score\n', {}, '"g",score,decision\n'),
        (
            'g,score\n"a",x\n"b",0.9\n',
            {"skip_invalid": True},
            'g,score,decision\n"a",x,\n"b",0.9,1\n',
        ),
        ('g,score\n"a \\"b\\"",0.9\n', {"keep": "g"}, 'g,decision\n"a ""b""",1\n'),
    ],
)
def test_a_csv_output_has_commas_and_is_utf8(text, options, expected):
    assert decide(text, **options).decode() == expected


def test_in_place_keeps_the_mark_the_separator_and_the_line_breaks():
    written = decide('\ufeff"g";score\r\n"é";0,9\r\n', "in.csv").decode()
    assert written == '\ufeff"g";score;decision\r\n"é";0,9;1\r\n'


TYPED = b'"id",score\r\n"007","0.90"\r\n"two\nlines",1e-1\r\n'
DECIDED = b'"id",score,decision\r\n"007","0.90",1\r\n"two\nlines",1e-1,0\r\n'


@pytest.mark.parametrize("level", [1, 5, 9])
def test_compressed_files_are_appended_to(level):
    assert gzip.decompress(decide(bz2.compress(TYPED, level), "out.csv.gz")) == DECIDED


def test_a_pipe_is_appended_to(fairpost):
    ran = fairpost("derandomize", "-", "--method=threshold", stdin=gzip.compress(TYPED))
    assert ran.stdout.encode() == DECIDED


def test_a_folder_is_appended_to():
    for value in ("a", "b%2Cc"):
        Path(f"in/k={value}").mkdir(parents=True)
        Path(f"in/k={value}/rows.csv").write_bytes(TYPED)
    fp.derandomize("in", method="threshold", output="out/")
    assert [path.read_bytes() for path in Path("out").glob("*/part-*")] == [DECIDED] * 2
    fp.derandomize("in", method="threshold", output="out.csv")
    assert Path("out.csv").read_bytes() == b'"id",score,k,decision\r\n' + b"".join(
        b'"007","0.90",%s,1\r\n"two\nlines",1e-1,%s,0\r\n' % (k, k) for k in (b"a", b'"b,c"')
    )


def test_explanations_are_appended_as_they_are_encoded():
    text = "id,score\n" + "".join(f"{row},{row / 97}\n" for row in range(97))
    assert decide(text, explain=True) == decide(text.replace(",", "\t"), explain=True)


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("place", [0, 1, 3])
@pytest.mark.parametrize(("opens", "closes"), [(9, 900), (0, 1), (500, 999)])
def test_a_quote_that_swallows_rows_is_refused(separator, place, opens, closes):
    rows = [["id", "g", "score"], *([str(row), "ab"[row % 2], "0.5"] for row in range(1000))]
    notes = ["note", *["fine"] * 1000]
    notes[opens + 1], notes[closes + 1] = '"odd', 'about 5"'
    lines = ([*row[:place], note, *row[place:]] for row, note in zip(rows, notes, strict=True))
    with pytest.raises(fp.FairpostError, match=f"line {opens + 2}: .* on line {closes + 2}"):
        decide("".join(separator.join(line) + "\n" for line in lines))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('id,score,"note\n1,0.5,a\n2,0.5,b"\n3,0.5,c\n', "line 1: the quote before"),
        ('id,score,note\n1,0.5,"a\nb"\n\n2,0.5,"c', "line 5: a quote .* never closes"),
        ('id,score,note\n1,0.5,"a\r\nb"\r\n2,0.5\r\n', "line 4: .* has 2 cells"),
        ('id,score,note\n1,0.5,"a\nb"\n,,\n2,x,c\n', 'line 5, column "score"'),
        ('id,score,note\n1,0.5,a\n2,0.5,"b\n' + "3,0.5,c\n" * 600_000, "line 3: .* limit of 2 MiB"),
        (b"id,score,note\n" + b"3,0.5,c\n" * 300_000 + b"4,0.5,\xe9\n", "not utf-8 text"),
    ],
    ids=range(6),
)
def test_faults_name_their_line(text, cause):
    with pytest.raises(fp.FairpostError, match=cause):
        decide(text)


@pytest.mark.parametrize(
    "note", ["Hello\nyes, no, maybe", "Ann Lee\n12, Main St, Leeds", "a\n\nb", "a, b, c\nd, e, f\n"]
)
@pytest.mark.parametrize("place", [0, 1, 2])
def test_prose_on_several_lines_is_one_cell(note, place):
    header, row = ["id", "score"], ["1", "0.9"]
    header.insert(place, "note")
    row.insert(place, f'"{note}"')
    written = decide(f"{','.join(header)}\n{','.join(row)}\n").decode()
    assert written.endswith(f"decision\n{','.join(row)},1\n")


def repeated(form, second):
    """Two columns named `score`, and two named `g` that differ and are not used."""
    cells = [["a", "b"], [0.25, 0.75], ["c", "d"], second]
    table = pa.table(cells, ["g", "score", "g", "score"])
    if form == "table":
        return table
    if form == "pandas":
        return pd.DataFrame(dict(enumerate(cells))).set_axis(table.schema.names, axis=1)
    {"csv": pyarrow.csv.write_csv, "parquet": pq.write_table}[form](table, f"in.{form}")
    return f"in.{form}"


@pytest.mark.parametrize("form", ["csv", "parquet", "table", "pandas"])
def test_a_repeated_name_is_read_where_its_cells_are_equal(form):
    data = repeated(form, [0.25, 0.75])
    fp.derandomize(data, method="threshold", output="out.tsv")
    assert parsed(Path("out.tsv").read_text(), "\t")[2] == ["b", "0.75", "d", "0.75", "1"]
    fp.derandomize(data, method="threshold", keep="g", output="out.csv")
    assert Path("out.csv").read_text() == "g,g,decision\na,c,0\nb,d,1\n"
    fp.derandomize(data, method="threshold", output="out.parquet")
    assert pd.read_parquet("out.parquet").iloc[1, ::2].tolist() == ["b", "d", 1]
    if form in ("table", "pandas"):
        assert fp.derandomize(data, method="threshold").rows.shape == (2, 5)
    with pytest.raises(fp.FairpostError, match=r'(line 3|row 2): "score" names 2 .* "0.5"'):
        fp.derandomize(repeated(form, [0.25, 0.5]), method="threshold", skip_invalid=True)


@pytest.mark.parametrize(
    ("column", "cells", "expected"),
    [
        ("label", ["1", "0", "NA", "1.0"], [1, 0, None, 1]),
        ("label", ["true", "false", "true", ""], [True, False, True, None]),
        ("label", ["TRUE", "FALSE", "TRUE", ""], None),
        ("label", ["Yes", "No", "Yes", ""], None),
        ("label", ["1", "0", "yes", "0"], None),
        ("score", ["0.90", "1e-1", "35%", ""], [0.9, 0.1, 0.35, None]),
        ("score", ["1", "0", "1", "0"], [1.0, 0.0, 1.0, 0.0]),
        ("score", ["0.9", "0.1", "0.3", "n/a"], None),
        ("score", ["0.9", "0.1", "0.3", "late"], None),
        ("id", ["007", "1", "2", "3"], None),
    ],
)
def test_the_label_and_score_get_their_types_where_nothing_is_lost(column, cells, expected):
    rows = {"id": list("abcd"), "score": [0.9, 0.1, 0.9, 0.1], "label": [1, 0, 1, 0], column: cells}
    decide(pd.DataFrame(rows).to_csv(index=False), "out.parquet", skip_invalid=True)
    written = pq.read_table("out.parquet")
    assert written[column].equals(pa.chunked_array([expected or cells]))
    assert written["label"].type == written["decision"].type or "yes" in cells


def test_a_late_cell_keeps_a_piped_column_as_text(fairpost):
    text = "score,label\n" + "0.25,0\n0.75,1\n" * 200_000 + "late,1\n"
    options = ["--method=threshold", "--skip-invalid", "-o", "out.parquet"]
    fairpost("derandomize", "-", *options, stdin=text)
    assert pq.read_table("out.parquet")[400_000 - 1 :].to_pylist() == [
        {"score": "0.75", "label": 1, "decision": 1},
        {"score": "late", "label": 1, "decision": None},
    ]


def test_a_regression_and_class_probabilities_get_their_types():
    rows = [f"{row};{row / 50};{row / 49};a".replace(".", ",") for row in range(50)]
    Path("in.csv").write_text("\n".join(["id;score;label;g", *rows]))
    fp.regress("in.csv", using="g", output="out.parquet")
    assert pq.read_table("out.parquet")["label"].to_pylist() == [row / 49 for row in range(50)]
    decide("p_1,p_2,p_3,label\n0.2,0.3,0.5,3\n", "out.parquet", score="p_*")
    expected = {"p_1": 0.2, "p_2": 0.3, "p_3": 0.5, "label": 3, "decision": 3}
    assert pq.read_table("out.parquet").to_pylist() == [expected]


def test_merged_names_above_the_header_are_a_title():
    text = "Person,,Model,\nid,g,score,note\n1,a\0,0.9,x\n"
    assert decide(text) == b"id,g,score,note,decision\n1,a\0,0.9,x,1\n"


def test_a_row_of_units_is_not_a_third_class():
    Path("in.csv").write_text("label,decision\n-,-\n0,1\n1,1\n0,0\n")
    with pytest.raises(fp.FairpostError, match=r'line 2, column .*"-" is not one of the classes'):
        fp.report("in.csv")
