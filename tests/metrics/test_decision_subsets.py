"""`decision` in a subset is what is judged or fitted."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import fairpost
from fairpost.errors import FairpostError


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    score = random.random(1500).round(3)
    label = (random.random(1500) < score).astype(int)
    return pd.DataFrame({"score": score, "label": label, "sex": random.choice(["f", "m"], 1500)})


def value(rows, text, **options):
    return fairpost.report(rows, metric=[text], **options).metrics[text].value


def test_it_is_the_threshold_in_a_report(rows):
    high = rows[rows.score > 0.3]
    wrong = (high.label == 0).sum()
    assert value(rows, "count[decision == 1 and label == 0]", threshold=0.3) == wrong
    assert value(rows, "count[not decision < 1]", threshold=0.3) == len(high)
    auc = roc_auc_score(high.label, high.score)
    assert value(rows, 'auc[decision == "yes"]', threshold=0.3) == pytest.approx(auc)


def test_it_is_the_judged_column_as_the_file_or_the_label_spells_it(rows):
    table = rows.assign(outcome=np.where(rows.score > 0.6, "deny", "approve"))
    options = {"decision": "outcome", "decision_means": {"deny": "1", "approve": "0"}}
    for text in ('count[decision == "deny"]', "count[decision == 1]"):
        assert value(table, text, **options) == (rows.score > 0.6).sum()


def test_a_regression_tests_its_predictions(rows):
    table = rows.assign(label=rows.score * 3 + rows.label)
    high = table[table.score >= 0.5]
    error = (high.score - high.label).abs().mean()
    assert value(table, "mae[decision >= 0.5]", task="regression") == pytest.approx(error)


def test_another_column_of_that_name_is_ambiguous(rows):
    table = rows.assign(decision=rows.label)
    assert value(table, "count[decision == 1]") == rows.label.sum()
    assert value(table, "churn(decision)", threshold=0.5) > 0
    with pytest.raises(FairpostError, match="ambiguous"):
        value(table, "count[decision == 1]", threshold=0.5)
    with pytest.raises(FairpostError, match="ambiguous"):
        fairpost.constrain(table, require=["count[decision == 1] <= 100"], as_="new")


def test_a_count_of_nobody_passes_unless_nobody_could_be_counted(rows):
    def status(text):
        return fairpost.check(rows, threshold=0.5, require=[text]).verdicts[0].outcome

    assert status("count[decision == 1 and score < 0.2] <= 5") == "pass"
    assert status("count[decision == 1 and score > 2] <= 5") == "unsure"


def test_a_gate_refuses_decisions_that_run_against_the_labels(rows):
    reversed_ = rows.assign(decision=(rows.score < 0.5) * 1)
    with pytest.raises(FairpostError, match="--decision-means"):
        fairpost.check(reversed_, require=["sum(score)[decision == 1] <= 500"])


def test_a_fit_treats_it_as_the_count_that_it_spells(rows):
    def decided(require):
        return fairpost.constrain(
            rows, require=[require], confidence="none"
        ).policy.definition.rules

    assert decided("count[decision == 1 and label == 0] <= 40") == decided("fp <= 40")
