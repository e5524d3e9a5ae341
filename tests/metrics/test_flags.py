"""--group-flags, against pandas and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import fairpost
from fairpost.errors import FairpostError
from fairpost.metrics.tally import Tally
from fairpost.tables.categories import Categories
from fairpost.tables.shares import WHOLE_LEVELS, Shared, unfolded

NAMES = list("abcdef")
COLUMNS = [f"i_{name}" for name in NAMES]
FLAGS = {"group_flags": "identity=i_*"}


def comments(rows=2000, seed=0):
    random = np.random.default_rng(seed)
    flags = random.normal(size=(rows, 1)) + random.normal(size=(rows, 6)) > 1
    label = random.integers(2, size=rows)
    score = 1 / (
        1 + np.exp(1.2 - 1.5 * label - flags @ np.linspace(0, 1, 6) - random.normal(size=rows))
    )
    return pd.DataFrame(flags * 1, columns=COLUMNS).assign(
        label=label,
        score=score.round(2),
        decision=(score > 0.5) * 1,
        language=random.choice(["en", "fr"], rows),
        w=random.uniform(0.2, 3, rows),
    )


def values(rows, texts, **options):
    found = fairpost.report(rows, metric=texts, **(FLAGS | options)).metrics
    return [found[text].value for text in texts]


def fpr(rows, inside, weight=None):
    own = rows[inside & (rows.label == 0)]
    return np.average(own.decision, weights=own[weight] if weight else None)


@pytest.mark.parametrize("weight", [None, "w"])
def test_rates_of_flags_and_of_their_combinations(weight):
    rows = comments()
    a, b, french = rows.i_a == 1, rows.i_b == 1, rows.language == "fr"
    each = [fpr(rows, rows[column] == 1, weight) for column in COLUMNS]
    subsets = {
        'identity == "a"': a,
        'identity != "a"': ~a,
        'identity in ("a", "b")': a | b,
        'identity == "a" and identity == "B"': a & b,
        'identity == "a" or language == "fr"': a | french,
        'identity == ""': rows[COLUMNS].sum(axis=1) == 0,
    }
    expected = {f"fpr[{text}]": fpr(rows, inside, weight) for text, inside in subsets.items()}
    expected |= {f'fpr[identity == "{name}"]': x for name, x in zip(NAMES, each, strict=True)}
    expected |= {
        "gap(fpr, by=identity)": np.ptp(each),
        "fpr": fpr(rows, rows.label == 0, weight),
        'min(fpr, by=identity)[identity == "b"]': min(
            fpr(rows, b & (rows[column] == 1), weight) for column in COLUMNS
        ),
        "max(fpr, by=[identity, language])": max(
            fpr(rows, (rows[c] == 1) & side, weight) for c in COLUMNS for side in (french, ~french)
        ),
    }
    # Together there are enough tests of one flag to be read from the pieces; alone there are not.
    assert values(rows, list(expected), weight=weight) == pytest.approx(list(expected.values()))
    assert values(rows, ['fpr[identity == "c"]'], weight=weight) == pytest.approx([each[2]])


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(("name", "side"), [("bpsn_auc", 0), ("bnsp_auc", 1)])
def test_background_aucs(name, side, weight):
    rows = comments()

    def auc(inside, among=True):
        own = rows[(inside == (rows.label == side)) & among]
        return roc_auc_score(own.label, own.score, sample_weight=own[weight] if weight else None)

    french = rows.language == "fr"
    expected = {
        f"min({name}, by=identity)": min(auc(rows[c] == 1) for c in COLUMNS),
        f'max({name}, by=identity)[language == "fr"]': max(
            auc(rows[c] == 1, french) for c in COLUMNS
        ),
        f'{name}[identity == "f"]': auc(rows.i_f == 1),
        f"max({name}, by=language)": max(auc(french), auc(~french)),
    }
    assert values(rows, list(expected), weight=weight) == pytest.approx(list(expected.values()))
    with pytest.raises(FairpostError, match="sets a group against the other rows"):
        values(rows, [name])


def test_every_spelling_gives_one_table(tmp_path):
    rows = comments(400)
    flags = rows[COLUMNS] == 1
    tags = [[n for n, on in zip(NAMES, row, strict=True) if on] for row in flags.to_numpy()]

    def table(data, glob):
        report = fairpost.report(data, group_flags={"identity": glob}, group="language")
        tables = {s.key: s for s in report.sections}
        assert not any("," in key for key in tables)
        return [(row[0], row[1], row[2].value) for row in tables["by:identity"].rows]

    expected = table(rows, "i_*")
    assert [row[:2] for row in expected] == list(zip(NAMES, flags.sum(), strict=True))
    path = tmp_path / "rows.csv"
    for cells in (flags, flags * 1.0, flags.replace({True: "Yes", False: " no"})):
        rows.assign(**cells).to_csv(path, index=False)
        assert table(rows.assign(**cells), "i_*") == table(path, "I_*") == expected
    assert table(rows.assign(identity=[(own * 2) or None for own in tags]), "identity") == expected
    for spell in (str, ";".join, ", ".join, lambda own: str(np.array(own))):
        rows.assign(tags=list(map(spell, tags))).to_csv(path, index=False)
        assert table(path, "tags") == expected


def test_what_a_gate_leaves_out():
    rows, require = comments(), "max(fpr, by=identity) <= 0.99"
    assert fairpost.check(rows, require=require, **FLAGS).status == 0
    unknown = rows.assign(**rows[COLUMNS].mask(rows.index.to_series() < 500, axis=0))
    (verdict,) = fairpost.check(unknown, require=require, **FLAGS).verdicts
    assert verdict.reason.startswith("25.0% of the rows have no identity")
    sizes = rows[COLUMNS].sum().sort_values()
    (verdict,) = fairpost.check(
        rows, require=require, min_group_size=sizes.iloc[1], **FLAGS
    ).verdicts
    assert verdict.reason.startswith(f"{sizes.iloc[0] / 2000:.1%} of the rows are in groups")


def test_a_cell_that_is_no_flag_is_refused_or_skipped():
    rows = comments(300)
    rows.loc[7, "i_c"] = 2
    with pytest.raises(FairpostError, match='column "i_c": "2" is not a flag'):
        values(rows, ["fpr"])
    text = "max(fpr, by=identity)"
    assert values(rows, [text], skip_invalid=True) == values(rows.drop(7), [text])


def test_the_mean_over_flags_that_come_together_is_no_surer_than_one_of_them():
    rows = comments()
    rows = rows.assign(**dict.fromkeys(COLUMNS, rows.i_a))
    texts = ["mean(fpr, by=identity)", 'fpr[identity == "a"]']
    mean, one = (
        f.high - f.low for f in fairpost.report(rows, metric=texts, **FLAGS).metrics.values()
    )
    assert mean == pytest.approx(one, rel=0.15)


@pytest.mark.parametrize("kinds", [["flags"], ["shares"], ["flags", "shares"]])
def test_pieces_are_few_and_sum_as_rows_of_their_own_would(kinds):
    random, rows = np.random.default_rng(0), 3000
    shares = {"flags": random.random((50, rows)) < 0.2, "shares": random.dirichlet([1] * 4, rows).T}
    axes = {"side": Categories.numbered(random.integers(2, size=rows), 2)}
    for kind in kinds:
        levels = [*WHOLE_LEVELS, *map(str, range(len(shares[kind])))]
        axes[kind] = Shared(np.zeros(rows, np.int8), levels, shares[kind])
    weights, x = random.random((2, rows))
    fast = Tally.of(axes, rows, weights=weights, sums={"x": x})
    row, plain, share = unfolded(axes, rows)
    slow = Tally.of(plain, len(row), weights=weights[row] * share, sums={"x": x[row]})
    assert len(fast) == 2 * np.prod([1 + len(shares[kind]) for kind in kinds])
    assert fast.mass == pytest.approx(slow.mass)
    assert fast.sums["x"] == pytest.approx(slow.sums["x"])
    assert fast.rows.sum() == pytest.approx(rows, abs=1e-9)


def test_flags_and_probabilities_together():
    rows = comments()
    rows = rows.assign(p_en=(rows.language == "en") * 1.0, p_fr=(rows.language == "fr") * 1.0)
    texts = ["gap(fpr, by=[identity, {}])", "gap(fpr, by={})", "max(tpr, by=identity)"]
    found = values(rows, [t.format("guess") for t in texts], group_probs="guess=p_*")
    assert found == pytest.approx(values(rows, [t.format("language") for t in texts]))


def test_a_gate_counts_the_unlabelled_rows_that_a_group_is_ranked_against():
    rows = comments()
    rows = rows.assign(label=rows.label.mask((rows.i_a == 0) & (rows.language == "fr")))
    own, against, in_english = (
        fairpost.check(rows, require=f"{figure} >= 0.3", **FLAGS).status
        for figure in (
            'auc[identity == "a"]',
            'bpsn_auc[identity == "a"]',
            'min(bpsn_auc, by=identity)[language == "en"]',
        )
    )
    assert (own, against, in_english) == (0, 3, 0)
