"""`postshift` as a user runs it."""

import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import f1_score, recall_score

from fairpost import postshift
from fairpost.errors import FairpostError

CLASSES = np.array(["ant", "bee", "cat"])
PRIORS = np.array([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]])
SCORES = [f"p_{name}" for name in CLASSES]
FAIR = "geomean(gmean, by=sex)"
BY_SEX = """
rows = list(csv.DictReader(open(sys.argv[-1])))
open("log", "a").write("".join(row["decision"] for row in rows) + "\\n")
value = 1
for cell in [(sex, label) for sex in ("Female", "Male") for label in "01"]:
    right = [r["decision"] == r["label"] for r in rows if (r["sex"], r["label"]) == cell]
    value *= sum(right) / len(right)
print(value**0.25)
"""


def shifted(seed, count, priors):
    """The scores are the true probabilities under equal priors. `priors` hold in each region."""
    random = np.random.default_rng(seed)
    region = random.integers(2, size=count)
    label = (random.random(count)[:, None] > priors[region].cumsum(axis=1)).sum(axis=1)
    odds = np.exp(1.2 * (random.normal(size=(count, 3)) + 1.2 * np.eye(3)[label]))
    return pd.DataFrame(odds / odds.sum(axis=1, keepdims=True), columns=SCORES).assign(
        id=np.arange(count),
        region=np.array(["north", "south"])[region],
        age=random.normal(30 + 30 * region, 5),
        label=CLASSES[label],
    )


def script(body, *arguments):
    Path("judge.py").write_text("import csv, os, sys, time\n" + body)
    return shlex.join([sys.executable, "-S", "judge.py", *arguments])


def fair_value(rows):
    recalls = [recall_score(g.label, g.decision, average=None) for _, g in rows.groupby("sex")]
    return np.prod(recalls) ** 0.25


@pytest.fixture
def adult(sample, fairpost):
    """Writes the input, which lacks sex, and the oracle; gives a function that fits them."""
    columns = ["id", "marital", "score", "label"]
    pd.read_parquet(sample / "adult_fit.parquet")[columns][:3000].to_parquet("fit.parquet")
    oracle = pd.read_parquet(sample / "adult_oracle.parquet")[[*columns, "sex"]]
    oracle.to_parquet("oracle.parquet")

    def fit(*arguments, file="fit.parquet", oracle="oracle.parquet", status=0):
        common = ["--oracle", oracle, "--policy", "policy.json", "--format", "json"]
        return fairpost("postshift", file, *common, *arguments, status=status)

    return fit


@pytest.fixture
def decided(fairpost):
    def apply(file, *arguments):
        fairpost("apply", "policy.json", file, "-o", "applied.parquet", *arguments)
        return pd.read_parquet("applied.parquet")

    return apply


def rules():
    return json.loads(Path("policy.json").read_text())["rules"]


@pytest.mark.parametrize(
    "reads",
    [["--using", "region"], ["--using", "region", "--weights", "diagonal"], ["--feature", "age"]],
)
def test_a_planted_domain_shift_is_undone(fairpost, decided, reads):
    shifted(0, 5000, np.full((2, 3), 1 / 3)).to_parquet("fit.parquet")
    shifted(1, 2000, PRIORS).to_parquet("oracle.parquet")
    shifted(2, 20_000, PRIORS).to_parquet("new.parquet")
    common = ["--score", "p_*", "--maximize", "macro_f1", "--policy", "policy.json"]
    fairpost("postshift", "fit.parquet", "--oracle", "oracle.parquet", *common, *reads)
    new = decided("new.parquet")

    def value(worth):
        return f1_score(new.label, CLASSES[worth.argmax(axis=1)], average="macro")

    # The best weights are the priors, with a bonus for the class that is rare everywhere.
    posterior = new[SCORES].to_numpy() * PRIORS[(new.region == "south") * 1]
    best = max(value(posterior * [1, bonus, 1]) for bonus in (1, 1.25, 1.5, 2))
    assert value(new[SCORES].to_numpy()) < best - 0.07
    assert f1_score(new.label, new.decision, average="macro") > best - 0.015


def test_only_full_weights_undo_swapped_classes(fairpost, decided, sample):
    accuracy = {}
    for weights in ("auto", "diagonal"):
        fit = ["postshift", sample / "digits_fit.parquet", "--score", "p_*", "--weights", weights]
        oracle = ["--oracle", sample / "digits_oracle.parquet", "--maximize", "accuracy"]
        fairpost(*fit, *oracle, "--policy", "policy.json")
        new = decided(sample / "digits_new.parquet")
        accuracy[weights] = (new.decision == new.label).mean()
    assert accuracy["auto"] > accuracy["diagonal"] + 0.05
    assert accuracy["auto"] > 0.8


def test_the_report_and_the_rows_agree_with_apply(adult, decided, fairpost, sample):
    options = ["--using", "marital", "--key", "id", "-o", "rows.parquet", "--report", "r.html"]
    report = adult("--maximize", FAIR, "--metric", "gap(tpr, by=sex)", *options).json()
    assert decided("fit.parquet").equals(pd.read_parquet("rows.parquet"))
    oracle, figures = decided("oracle.parquet"), report["tables"]["oracle_metrics"][0]
    own = fair_value(oracle.assign(decision=(oracle.score > 0.5) * 1))
    assert report["metrics"][FAIR]["value"] == pytest.approx(fair_value(oracle))
    assert figures["before"]["value"] == pytest.approx(own)
    assert report["metrics"]["gap(tpr, by=sex)"]["value"] == pytest.approx(
        np.ptp(oracle[oracle.label == 1].groupby("sex").decision.mean())
    )
    new = fair_value(decided(sample / "adult_new.parquet", "--unseen", "pooled"))
    assert own + 0.03 < new
    assert figures["held out"]["low"] < new < figures["held out"]["high"]
    assert "sex" not in report["judged"]["policy_reads"]
    assert "Progress on the oracle" in Path("r.html").read_text()
    line = next(x for x in fairpost("show", "policy.json").stdout.splitlines() if "Divorced" in x)
    divorced = oracle[oracle.marital == "Divorced"]
    assert (divorced.decision == (divorced.score > float(line.split("above")[1]))).all()


def test_order_format_and_reporting_leave_the_policy_alone(adult):
    adult("--maximize", FAIR, "--using", "marital")
    first = rules()
    for name in ("fit", "oracle"):
        rows = pd.read_parquet(f"{name}.parquet").sample(frac=1, random_state=0)
        rows.to_csv(f"{name}.csv", index=False)
    adult(
        "--maximize",
        FAIR,
        "--using",
        "marital",
        "--group",
        "sex",
        file="fit.csv",
        oracle="oracle.csv",
    )
    assert rules()["basis"] == first["basis"]
    np.testing.assert_allclose(
        rules()["members"][0]["weights"], first["members"][0]["weights"], atol=1e-7
    )


def test_decisions_follow_the_documented_formula(fairpost, decided):
    rows = shifted(3, 3000, PRIORS).round(2)
    rows.drop(columns="label").to_parquet("fit.parquet")
    rows[:600].to_csv("oracle.csv", index=False)
    options = ["--score", "p_*", "--using", "region", "--feature", "age", "--policy", "policy.json"]
    fairpost("postshift", "fit.parquet", "--oracle", "oracle.csv", "--minimize", "error", *options)
    (member,), basis = rules()["members"], rules()["basis"]
    (clusters,) = basis["clusters"]
    point = (rows.age - clusters["features"][0]["mean"]) / clusters["features"][0]["scale"]
    distance = (point.to_numpy()[:, None] - np.ravel(clusters["centres"])) ** 2
    bell = (1 + (distance - distance.min(axis=1, keepdims=True)) / clusters["softness"]) ** -4
    regions = [rows.region == value for value in basis["using"][0]["weighted"]]
    functions = np.column_stack([np.ones(3000), *regions, bell / bell.sum(axis=1, keepdims=True)])
    scores, again = rows[SCORES].to_numpy(), rules()["recalibration"]
    logs = np.log(scores + again["smoothing"])
    margins = again["power"] * logs + functions @ again["offsets"]
    scores = softmax(margins + logs @ again["logs"] + scores @ again["linear"], axis=1)
    worth = np.einsum("nb,ni,bij->nj", functions, scores, member["weights"])
    found = decided("fit.parquet").decision
    assert (found == CLASSES[worth.argmax(axis=1)]).all()
    assert (found == rows.label).mean() > (
        CLASSES[rows[SCORES].to_numpy().argmax(1)] == rows.label
    ).mean()


def test_a_recalibrated_policy_turns_at_the_cut_offs_that_it_gives(sample):
    rows = pd.read_parquet(sample / "adult_oracle.parquet").round({"score": 2})
    fit = postshift(rows, oracle=rows, maximize="gmean", using="sex")
    assert fit.policy.definition.rules.recalibration.smoothing == 0.005
    for sex, line in zip(
        ("Female", "Male"), fit.policy.definition.rules.describe(fit.policy.definition), strict=True
    ):
        row, cutoff = {"sex": sex, "score": 0.5}, float(line.split("above")[1])
        assert float(fit.policy.explain(row).reasons[0].split()[-1]) == pytest.approx(cutoff, 1e-3)
        assert [fit.policy.decide(row | {"score": cutoff + x}) for x in (-1e-3, 1e-3)] == [0, 1]


def test_a_person_counts_once_however_many_rows_they_have():
    rows = shifted(6, 300, PRIORS)

    def fit(oracle):
        options = {"score": "p_*", "maximize": "accuracy", "using": "region", "key": "id"}
        result = postshift(rows, oracle=oracle, **options)
        return result.rows["decision"], result.report.table("oracle_metrics").records()[0]

    (once, single), (again, repeated) = fit(rows), fit(pd.concat([rows] * 5))
    assert list(once) == list(again)
    single, repeated = single["held out"], repeated["held out"]
    assert repeated.value == pytest.approx(single.value)
    assert repeated.high - repeated.low == pytest.approx(single.high - single.low, rel=0.25)


@pytest.mark.parametrize("readable", [True, False])
def test_a_commands_labels_are_used_only_if_they_are_classes(monkeypatch, tmp_path, readable):
    monkeypatch.chdir(tmp_path)
    rows = shifted(7, 300, PRIORS)
    body = """
rows = list(csv.DictReader(open(sys.argv[-1])))
open("log", "a").write("asked\\n")
print(sum(float(row["decision_p_" + row["label"][:3]]) for row in rows))
"""
    oracle = rows if readable else rows.assign(label=rows.label + "s")
    fit = postshift(rows, oracle=oracle, score="p_*", oracle_command=script(body), max_queries=50)
    tried = [record["candidate"] for record in fit.report.table("candidates").records()]
    assert ("weights on recalibrated scores" in tried) == readable
    assert len(Path("log").read_text().split()) <= 50


def test_a_lottery_needs_a_key(adult, decided):
    for name in ("fit", "oracle"):
        rows = pd.read_parquet(f"{name}.parquet")
        rows.assign(score=np.where(rows.score > 0.7, 0.9, 0.15)).to_parquet(f"{name}.parquet")
    plain = adult("--maximize", "min(tpr, tnr)").json()
    assert len(rules()["members"]) == 1
    assert "With --key, a lottery" in plain["findings"][-1]
    mixed = adult("--maximize", "min(tpr, tnr)", "--key", "id", "-o", "rows.parquet").json()
    assert len(rules()["members"]) > 1
    assert mixed["judged"]["oracle"]["fitted"] > plain["judged"]["oracle"]["fitted"] + 0.1
    assert decided("fit.parquet").equals(pd.read_parquet("rows.parquet"))


def test_a_value_that_neither_file_has_is_refused(adult, fairpost):
    rows = pd.read_parquet("fit.parquet")
    marital = rows.marital.astype(str).mask(rows.index < 15, "Few").mask(rows.index < 5, "Rare")
    rows.assign(marital=marital).to_parquet("fit.parquet")
    adult("--maximize", "gmean", "--using", "marital")
    assert "Few" in rules()["basis"]["using"][0]["others"]
    assert "Rare" not in Path("policy.json").read_text()
    new = "marital,score\n RARE,0.9\nUnheard,0.9\n"
    assert "Unheard" in fairpost("apply", "policy.json", "-", stdin=new, status=2).stderr
    pooled = fairpost("apply", "policy.json", "-", "--unseen", "pooled", stdin=new)
    assert pooled.stdout.splitlines()[1:] == [" RARE,0.9,1", "Unheard,0.9,1"]


def test_a_command_that_reads_only_decisions(adult, decided):
    command = script(BY_SEX, "--token=hush")
    options = ["--using", "marital", "--max-queries", "70", "--report", "r.html"]
    ran = adult("--oracle-command", command, *options)
    asked, judged = Path("log").read_text().splitlines(), ran.json()["judged"]
    assert len(asked) == judged["queries"] <= 70
    assert judged["oracle"]["held_out"] is None
    assert judged["oracle"]["fitted"] == pytest.approx(fair_value(decided("oracle.parquet")))
    assert judged["oracle"]["fitted"] > judged["oracle"]["before"] + 0.03
    for text in (ran.stdout, Path("policy.json").read_text(), Path("r.html").read_text()):
        assert Path(sys.executable).name in text
        assert "hush" not in text


def test_a_linear_command_gets_its_own_threshold_from_a_private_file(adult):
    oracle = pd.read_parquet("oracle.parquet")[["id", "score"]][:200]
    oracle.to_csv("oracle.csv", index=False)
    body = f"""
rows = list(csv.DictReader(open(sys.argv[-1])))
assert [int(row["id"]) for row in rows] == {oracle.id.tolist()}
assert list(rows[0]) == ["id", "score", "decision", "decision_p_0", "decision_p_1"]
assert os.stat(sys.argv[-1]).st_mode & 0o077 == 0
open("log", "w").write(sys.argv[-1])
print(sum((5 * float(row["score"]) - 1) * float(row["decision_p_1"]) for row in rows))
"""
    report = adult("--oracle-command", script(body), oracle="oracle.csv").json()
    assert report["notes"]["rules"] == ["all rows: positive above 0.2"]
    assert not Path(Path("log").read_text()).parent.exists()


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (
            "print('a\\nb\\nc\\nno disk', file=sys.stderr); sys.exit(1)",
            "status 1. Its last error output: b | c | no disk",
        ),
        ("print('great')", 'printed "great"'),
        ("print('nan')", 'printed "nan"'),
        ("time.sleep(60)", "no answer in 2 s"),
    ],
)
def test_a_failing_command_ends_the_fit(adult, body, words):
    limit = ["--oracle-timeout", "2"] if "sleep" in body else []
    ran = adult("--oracle-command", script(body, "hush"), *limit, status=2)
    assert words in ran.stderr
    assert "hush" not in ran.stderr
    assert not Path("policy.json").exists()


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda rows: rows.assign(p_ant=np.log(rows.p_ant)), {}, "logits"),
        (lambda rows: rows.drop(columns="label"), {}, "needs labels"),
        (lambda rows: rows[:0], {}, "has no rows"),
        (lambda rows: rows[rows.label != "bee"], {"maximize": "gmean"}, "undefined.*bee"),
        (lambda rows: rows.drop(columns="region"), {"using": "region"}, 'no column "region"'),
        (lambda rows: rows, {"maximize": "brier"}, "does not depend on the decisions"),
        (lambda rows: rows.assign(g="a"), {"metric": 'accuracy[g == "b"]'}, '"b"'),
        (lambda rows: rows, {"minimize": "error"}, "not both"),
        (lambda rows: rows, {"maximize": None}, "exactly one of"),
        (lambda rows: rows, {"max_queries": 5}, "--max-queries 12 or more"),
        (lambda rows: rows, {"maximize": None, "oracle_command": "./absent"}, "cannot be run"),
    ],
)
def test_bad_input_is_named(change, options, words):
    rows = shifted(4, 200, PRIORS)
    with pytest.raises(FairpostError, match=words):
        postshift(rows, oracle=change(rows), score="p_*", **{"maximize": "accuracy", **options})


def test_an_input_without_labels_takes_its_classes_from_the_oracle():
    rows = shifted(5, 200, PRIORS)
    result = postshift(rows.drop(columns="label"), oracle=rows, score="p_*", maximize="accuracy")
    assert set(result.rows["decision"]) == set(CLASSES)
    assert result.report.metrics["accuracy"].value == pytest.approx(
        (result.rows["decision"] == rows.label).mean()
    )


def test_a_weight_counts_as_repeated_rows_and_a_reversed_score_as_the_score(sample):
    rows = pd.read_parquet(sample / "adult_oracle.parquet")[["score", "label"]]
    counts = 1 + 3 * rows.label

    def decisions(table, **options):
        result = postshift(table, oracle=table, maximize="accuracy", **options)
        return np.array(result.rows["decision"][: len(rows)])

    weighted = decisions(rows.assign(w=counts), weight="w")
    repeated = decisions(pd.concat([rows, rows.loc[rows.index.repeat(counts - 1)]]))
    reverse = decisions(
        rows.assign(w=counts, score=1 - rows.score), weight="w", lower_is_positive=True
    )
    assert weighted.mean() > (rows.score > 0.5).mean() + 0.05
    assert (weighted == repeated).mean() > 0.99
    assert (weighted == reverse).all()
