"""Did both sides compute the same thing? Each check recomputes it from their output in NumPy.

Where a peer only marks a floor, or there is none, the check is that fairpost did the job.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from harness.timing import CaseError
from harness.trial import Trial

ODDS_LIMIT = 0.02
PARITY_LIMIT = 0.05
CLASS_LIMIT = 0.02
ERROR_LIMIT = 0.05
GAPS = {"tpr": "gap(tpr, by=[sex, race])", "fpr": "gap(fpr, by=[sex, race])"}
AMOUNTS = {
    "sum": "gap(sum(score)[decision == 1], by=[sex, race])",
    "average": "gap(average(score), by=[sex, race])",
    "std": "gap(std(score), by=[sex, race])",
}
FLOORS = {"tpr": 0.55, "tnr": 0.75, "accuracy": 0.7, "precision": 0.4, "npv": 0.7}
ROUNDING = 1e-9


def _expect(holds: bool, fault: str) -> None:
    if not holds:
        raise CaseError(fault)


def _rows(path: Path) -> ds.Dataset:
    return ds.dataset(path, format="parquet" if path.suffix == ".parquet" else "csv")


def _columns(path: Path, *names: str) -> Iterator[np.ndarray]:
    return (column.to_numpy() for column in _rows(path).to_table(columns=list(names)).columns)


def _written(trial: Trial) -> Path:
    return trial.output() if trial.output().exists() else trial.stdout()


def _applied(trial: Trial, source: str = "{input}") -> Path:
    trial.run(f"fairpost apply {{policy}} {source} -o {{output}} --quiet")
    return trial.output()


def _rates(path: Path, by: list[str], of: str = "decision") -> pa.Table:
    rows = _rows(path).to_table(columns=[*by, of])
    return rows.group_by(by).aggregate([(of, "mean")])


def _accuracy(path: Path) -> float:
    label, decision = _columns(path, "label", "decision")
    return float(np.mean(label == decision))


def _keeps_rows(trial: Trial, path: Path) -> None:
    source, written = _rows(trial.input), _rows(path)
    _expect(written.schema.names == [*source.schema.names, "decision"], "columns were lost")
    ids = [rows.to_table(columns=["id"])["id"] for rows in (source, written)]
    _expect(ids[0].equals(ids[1].cast(ids[0].type)), "rows were lost or moved")


def _follows_scores(path: Path) -> None:
    """In each tenth of the score, the number selected is within five deviations of its mean."""
    excess, variance = np.zeros(11), np.zeros(11)
    for batch in _rows(path).to_batches(columns=["score", "decision"]):
        score, decision = (column.to_numpy() for column in batch.columns)
        tenth = (10 * score).astype(np.intp)
        excess += np.bincount(tenth, decision - score, 11)
        variance += np.bincount(tenth, score * (1 - score), 11)
    _expect(np.all(excess**2 <= 25 * variance), f"{path.stem}: the lottery is not the scores'")


def parity_of_classes(trial: Trial) -> None:
    """Every class is within the limit, at about the accuracy of the peer if there is one."""
    path = _applied(trial)
    sex, decision = _columns(path, "sex", "decision")
    decision = np.unique(decision, return_inverse=True)[1]
    size = decision.max() + 1
    men, women = (np.bincount(decision[sex == x], minlength=size) for x in ("Male", "Female"))
    gap = np.abs(men / men.sum() - women / women.sum()).max()
    _expect(gap <= CLASS_LIMIT + ROUNDING, f"a class's gap is {gap:.4f}")
    if trial.stdout("theirs").exists():
        ours, theirs = _accuracy(path), trial.printed("theirs")["accuracy"]
        _expect(ours > theirs - 0.005, f"the accuracy is {ours:.4f}, and the peer's {theirs:.4f}")


def same_lottery(trial: Trial) -> None:
    """The two hashes differ, so single decisions do; their distribution must not."""
    for path in (_written(trial), trial.output("theirs")):
        if path.exists():
            _keeps_rows(trial, path)
            _follows_scores(path)


def thresholded(trial: Trial) -> None:
    _keeps_rows(trial, trial.output())
    score, decision = _columns(trial.output(), "score", "decision")
    _expect(np.array_equal(decision, score > 0.5), "the decisions are not score > 0.5")


def near_the_scores(trial: Trial) -> None:
    _keeps_rows(trial, trial.output())
    score, decision = _columns(trial.output(), "score", "decision")
    _expect(abs(decision.mean() - score.mean()) < 0.15, "the selection rate is far from the scores")


def _true_gaps(path: Path, of: str) -> dict[str, float]:
    rates = _rates(path, ["sex", "race", "label"], of)
    rate, label = rates[f"{of}_mean"].to_numpy(), rates["label"].to_numpy()
    return {"tpr": np.ptp(rate[label == 1]), "fpr": np.ptp(rate[label == 0])}


def same_gaps(trial: Trial) -> None:
    """A peer that prints nothing computed nothing, so NumPy's figures stand in for its own."""
    theirs = trial.stdout("theirs")
    computed = theirs.exists() and theirs.read_text()
    expected = trial.printed("theirs") if computed else _true_gaps(trial.input, "old_decision")
    for rate, expression in GAPS.items():
        ours = trial.printed()["metrics"][expression]["value"]
        _expect(abs(ours - expected[rate]) < ROUNDING, f"{rate} gap {ours}, not {expected[rate]}")


def same_amounts(trial: Trial) -> None:
    for name, expression in AMOUNTS.items():
        ours, theirs = (
            trial.printed()["metrics"][expression]["value"],
            trial.printed("theirs")[name],
        )
        _expect(np.isclose(ours, theirs, ROUNDING, 0), f"{name} gap {ours}, not {theirs}")


def same_gap_table(trial: Trial) -> None:
    gaps = {row["metric"]: row["gap"]["value"] for row in trial.printed()["tables"]["gaps:g"]}
    for rate, theirs in trial.printed("theirs").items():
        _expect(abs(gaps[rate] - theirs) < ROUNDING, f"{rate} gap {gaps[rate]}, not {theirs}")


def equal_odds(trial: Trial) -> None:
    decided = _applied(trial)
    gap = max(_true_gaps(decided, "decision").values())
    _expect(gap <= ODDS_LIMIT + ROUNDING, f"equalized odds is {gap:.4f}")
    if trial.stdout("theirs").exists():
        ours, theirs = _accuracy(decided), trial.printed("theirs")["accuracy"]
        _expect(ours >= theirs - 0.002, f"accuracy {ours:.4f} against {theirs:.4f}")


def above_floors(trial: Trial) -> None:
    sex, race, label, decision = _columns(_applied(trial), "sex", "race", "label", "decision")
    right, groups = label == decision, sex + race
    sides = (label == 1, label == 0, True, decision == 1, decision == 0)
    for (name, floor), among in zip(FLOORS.items(), sides, strict=True):
        least = min(right[among & (groups == group)].mean() for group in set(groups))
        _expect(least >= floor - ROUNDING, f"a group's {name} is {least:.4f}")


def parity(trial: Trial) -> None:
    rates = _rates(_applied(trial), ["sex"])["decision_mean"].to_numpy()
    _expect(np.ptp(rates) <= PARITY_LIMIT + ROUNDING, f"the parity gap is {np.ptp(rates):.4f}")
    _expect(rates.min() > 0 and rates.max() < 1, "everyone is decided alike")


def more_accurate(trial: Trial) -> None:
    """More accurate than the model's own decisions, or than the first candidate's."""
    names = _rows(trial.input).schema.names
    (label,) = _columns(trial.input, "label")
    if "p_0" in names:
        own = np.argmax(list(_columns(trial.input, *(n for n in names if n[:2] == "p_"))), axis=0)
    else:
        own = next(_columns(trial.input, "m_0" if "m_0" in names else "score")) > 0.5
    before, after = np.mean(own == label), _accuracy(_applied(trial))
    _expect(after > before, f"accuracy went from {before:.4f} to {after:.4f}")


def same_cuts(trial: Trial) -> None:
    """Each model's threshold and accuracy are NumPy's."""
    (label,) = _columns(trial.input, "label")
    for record in trial.printed()["tables"]["candidates"]:
        (score,) = _columns(trial.input, record["candidate"])
        cut = np.quantile(score, record["asked_rate"], method="inverted_cdf")
        ours, true = record["accuracy"]["value"], np.mean((score > cut) == label)
        _expect(record["threshold"] == cut, f"threshold {record['threshold']}, not {cut}")
        _expect(abs(ours - true) < ROUNDING, f"accuracy {ours}, not {true}")


def calibrated(trial: Trial) -> None:
    """On new rows, a lower log loss than the model's, and than the peer's give or take 0.001."""
    label, *chances = _columns(_applied(trial, "{oracle}"), "label", "score", "decision")
    before, after = (-np.log(np.where(label, p, 1 - p)).mean() for p in chances)
    _expect(after < before, f"the log loss went from {before:.4f} to {after:.4f}")
    if trial.stdout("theirs").exists():
        theirs = trial.printed("theirs")["log_loss"]
        _expect(after <= theirs + 0.001, f"the log loss is {after:.4f} against {theirs:.4f}")


def as_sure_a_group(trial: Trial) -> None:
    """The first group has the rows said, and stands out from the rest as far as the peer's."""
    rows, group = _rows(trial.input).to_table().to_pandas(), trial.printed()["tables"]["found"][0]
    wrong, inside = (rows["score"] > 0.5) != rows["label"], rows.eval(group["where"])
    _expect(inside.sum() == group["rows"], f"{group['where']} holds {inside.sum()} rows")

    def standing(share: float, error: float) -> float:
        return (error - wrong.mean()) * np.sqrt(share / (1 - share))

    ours = standing(inside.mean(), wrong[inside].mean())
    theirs = standing(**trial.printed("theirs"))
    _expect(ours >= 0.9 * theirs, f"the group stands out by {ours:.4f} against {theirs:.4f}")


def a_worse_group(trial: Trial) -> None:
    """The first group has the rows said, and more errors than all the rows have."""
    group, found = trial.printed()["tables"]["found"][0], np.zeros(3)
    for batch in _rows(trial.input).to_batches():
        rows = batch.to_pandas()
        wrong, inside = (rows["score"] > 0.5) != rows["label"], rows.eval(group["where"])
        found += inside.sum(), wrong[inside].sum(), wrong.sum()
    size, own, everyones = found
    _expect(size == group["rows"], f"{group['where']} holds {size:.0f} rows")
    _expect(own / size > everyones / _rows(trial.input).count_rows(), "the group is no worse")


def thresholded_by_policy(trial: Trial) -> None:
    _keeps_rows(trial, trial.output())
    _expect(0.01 < next(_columns(trial.output(), "decision")).mean() < 0.99, "all rows are alike")


def same_gmean(trial: Trial) -> None:
    rates = _rates(_applied(trial, "{oracle}"), ["sex", "label"])
    selected = rates["decision_mean"].to_numpy()
    recalls = np.where(rates["label"].to_numpy() == 1, selected, 1 - selected)
    ours, theirs = recalls.prod() ** (1 / len(recalls)), trial.printed("theirs")["value"]
    _expect(ours >= theirs - 0.02, f"the oracle's metric is {ours:.4f} against {theirs:.4f}")


def same_error(trial: Trial) -> None:
    ours, theirs = 1 - _accuracy(_applied(trial)), trial.printed("theirs")["error"]
    _expect(abs(ours - theirs) < ROUNDING, f"error {ours:.6f} against {theirs:.6f}")


def lower_squared_error(trial: Trial) -> None:
    label, score, decision = _columns(_applied(trial), "label", "score", "decision")
    before, after = np.mean((score - label) ** 2), np.mean((decision - label) ** 2)
    _expect(after < before, f"the squared error went from {before:.4f} to {after:.4f}")


def close_errors(trial: Trial) -> None:
    rows = _rows(_applied(trial)).to_table()
    squared = (rows["decision"].to_numpy() - rows["label"].to_numpy()) ** 2
    means = rows.append_column("e", [squared]).group_by(["sex", "race"]).aggregate([("e", "mean")])
    gap = np.ptp(means["e_mean"].to_numpy())
    _expect(gap <= ERROR_LIMIT + ROUNDING, f"the gap in mse is {gap:.4f}")


def explains_the_label(trial: Trial) -> None:
    label, decision = _columns(_applied(trial), "label", "decision")
    explained = 1 - np.mean((decision - label) ** 2) / label.var()
    _expect(explained > 0.4, f"R squared is {explained:.3f}")
