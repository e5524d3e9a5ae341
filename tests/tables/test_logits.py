"""Margins and Spark's vectors give what the same probabilities give in plain columns."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import brier_score_loss, log_loss

import fairpost as fp

ROWS = 1500
VECTOR = pa.struct(
    {
        "type": pa.int8(),
        "size": pa.int32(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
)
rng = np.random.default_rng(0)
MARGIN = rng.normal(0, 2, ROWS).round(1)
MARGINS = rng.normal(0, 2, (ROWS, 3))
LABEL = (rng.random(ROWS) < expit(MARGIN)).astype(int)
SEX = rng.choice(["F", "M"], ROWS)
FITS = {
    "derandomize": {"key": "id"},
    "constrain": {"key": "id", "using": "sex", "require": "equalized_odds(sex) <= 0.01"},
    "prepend": {"using": "sex", "loss": "log"},
    "postshift": {"key": "id", "using": "sex", "maximize": "f1"},
}


def rows(**columns):
    return pa.table({"id": range(ROWS), "sex": SEX, "label": LABEL} | columns)


def decisions(result):
    return result.rows["decision"].to_numpy()


def spark(chances):
    def vector(row):
        if row.all():
            return {"type": 1, "values": row}
        return {"type": 0, "size": len(row), "indices": row.nonzero()[0], "values": row[row != 0]}

    return pa.array(map(vector, chances), VECTOR)


def fit(command, table, **options):
    oracle = {"oracle": table} if command == "postshift" else {}
    return getattr(fp, command)(table, **FITS[command], **oracle, **options)


@pytest.mark.parametrize("command", FITS)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_fit_on_margins_is_the_fit_on_their_probabilities(command, sign, tmp_path):
    margins, side = rows(score=sign * MARGIN), {"lower_is_positive": sign < 0}
    fitted = fit(command, margins, logits=True, **side)
    expected = fit(command, rows(score=expit(sign * MARGIN)), **side)
    assert decisions(fitted) == pytest.approx(decisions(expected))
    fitted.policy.save(tmp_path / "p.json")
    assert fp.apply(tmp_path / "p.json", margins).rows == fitted.rows
    assert fp.apply(tmp_path / "p.json", margins, logits=True).rows == fitted.rows
    with pytest.raises(fp.FairpostError, match="fitted without --logits"):
        fp.apply(expected.policy, margins, logits=True)


def test_the_program_reports_on_margins(fairpost):
    pq.write_table(rows(score=MARGIN, other=np.zeros(ROWS)), "m.parquet")
    assert "--logits" in fairpost("report", "m.parquet", status=2).stderr
    metrics = ["--metric=brier", "--metric=log_loss", "--metric=selection_rate"]
    for scores in ([], ["--score=0=other", "--score=1=score"]):
        ran = fairpost("report", "m.parquet", "--logits", *scores, *metrics, "--format=json")
        found = {name: figure["value"] for name, figure in ran.json()["metrics"].items()}
        assert found["brier"] == pytest.approx(brier_score_loss(LABEL, expit(MARGIN)), 1e-12)
        assert found["log_loss"] == pytest.approx(log_loss(LABEL, expit(MARGIN)), 1e-12)
        assert found["selection_rate"] == (MARGIN > 0).mean()


def test_several_margins_are_softmaxed_without_overflow():
    expected = fp.derandomize(
        pa.table({"id": range(ROWS), "score": list(softmax(MARGINS, 1))}), key="id"
    )
    columns = {f"m_{code}": MARGINS[:, code] + 5000 for code in range(3)}
    table = pa.table({"id": range(ROWS), "all": list(MARGINS), **columns})
    for score in ("m_*", "all"):
        found = fp.derandomize(table, key="id", score=score, logits=True)
        assert (decisions(found) == decisions(expected)).all()


@pytest.mark.parametrize("loss", ["zero-one", "log"])
def test_candidates_can_be_margins(loss):
    models = {"a": np.where(SEX == "F", MARGIN, 0.1), "b": np.where(SEX == "M", MARGIN, 0.1)}
    options = {"candidate": ["a", "b"], "using": "sex", "loss": loss}
    found = fp.prepend(rows(**models), logits=True, **options)
    assert decisions(found) == pytest.approx(expit(MARGIN) if loss == "log" else 1 * (MARGIN > 0))
    assert found.policy.apply(rows(**models), logits=True).rows == found.rows


def test_logits_are_refused_where_they_mean_nothing():
    with pytest.raises(fp.FairpostError, match="regression"):
        fp.regress(rows(score=MARGIN, label=MARGIN), using="sex", logits=True)
    with pytest.raises(fp.FairpostError, match='no column "score"'):
        fp.report(rows(decision=LABEL), logits=True)
    with pytest.raises(fp.FairpostError, match="--score probability"):
        fp.report(rows(score=spark(np.c_[-MARGIN, MARGIN])), logits=True)


@pytest.mark.parametrize("command", FITS)
def test_sparks_vector_of_two_is_the_positive_chance(command):
    chance = expit(MARGIN).round(1)
    found = fit(command, rows(score=spark(np.c_[1 - chance, chance])))
    assert decisions(found) == pytest.approx(decisions(fit(command, rows(score=chance))))


def test_dense_and_sparse_vectors_are_their_lists():
    chances = softmax(np.where(MARGINS.mean(1, keepdims=True) - 1 > MARGINS, -np.inf, MARGINS), 1)
    found, expected = (
        fp.derandomize(pa.table({"id": range(ROWS), "score": score}).slice(7), key="id")
        for score in (spark(chances), list(chances))
    )
    assert (decisions(found) == decisions(expected)).all()


@pytest.mark.parametrize(
    "bad",
    [
        None,
        {"type": 1, "values": [1.0]},
        {"type": 1, "values": [1.0, None]},
        {"type": 0, "size": 3, "indices": [0], "values": [1.0]},
        {"type": 0, "size": 2, "indices": [2], "values": [1.0]},
        {"type": 0, "size": 2, "indices": [0, 1], "values": [1.0]},
    ],
)
def test_a_broken_vector_is_refused_or_skipped(bad):
    sure = [{"type": 0, "size": 2, "indices": [code], "values": [1.0]} for code in (0, 1)]
    table = pa.table({"id": range(3), "score": pa.array([sure[0], bad, sure[1]], VECTOR)})
    with pytest.raises(fp.FairpostError, match=r"row 2.*not a list of 2 probabilities"):
        fp.derandomize(table, key="id")
    skipped = fp.derandomize(table, key="id", skip_invalid=True)
    assert skipped.rows["decision"].to_pylist() == [0, None, 1]
