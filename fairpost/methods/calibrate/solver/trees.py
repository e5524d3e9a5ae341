"""Trees of depth two, grown by LightGBM and stopped on held-out rows, summed into tables.

Every split of the rows has its own trees, and the tables are their mean. Each booster runs on
one thread, so the result does not depend on how many there are.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.calibrate.solver.rows import Binned, OutcomeRows, Tables
from fairpost.tables.arrays import Floats, Ints, Mask
from fairpost.tables.features import MIN_ROWS
from fairpost.tables.odds import logit

_MOST_ROUNDS, _STRIDE, _PATIENCE = 400, 5, 30
_VALUES = 48  # of a category, which trees tell apart
_SUREST = 1e-15
_WORTH = 1e-5  # a smaller gain in log loss does not pay for more trees
_SETTINGS = {
    "objective": "binary",
    "metric": "none",
    "max_depth": 2,
    "num_leaves": 4,
    "min_data_in_leaf": 2 * MIN_ROWS,
    "lambda_l2": 40.0,
    "extra_trees": True,  # cuts are drawn, from a fixed seed, which overfits less than the best
    "max_cat_to_onehot": 4,
    "min_data_per_group": MIN_ROWS,
    "max_cat_threshold": 4,
    "cat_smooth": 5.0,
    "min_data_in_bin": 1,
    "feature_pre_filter": False,
    "num_threads": 1,
    "deterministic": True,
    "force_row_wise": True,
    "verbosity": -1,
}
_RATE, _RATE_WITH_PLENTY = 0.25, 0.4


@frozen
class Boosted:
    rounds: int
    tables: Sequence[Tables]  # for each outcome
    held: Floats  # [outcomes, held]: log odds from trees that did not see the row


def boost(
    rows: OutcomeRows, columns: Sequence[Sequence[Binned]], starts: Sequence[Floats], threads: int
) -> Boosted | None:
    """None if no tree helps.

    `columns` are those of each outcome. `starts` has log odds [outcomes, rows] for each split.
    """
    columns = [[column.commonest(_VALUES) for column in own] for own in columns]
    rate = _RATE if len(rows.splits) > 1 else _RATE_WITH_PLENTY
    growers = [
        [
            _Grower(own, rows.hit[k], rows.weight, start[k], split, rate)
            for split, start in zip(rows.splits, starts, strict=True)
        ]
        for k, own in enumerate(columns)
    ]
    everyone = [grower for outcome in growers for grower in outcome]
    least, best = np.inf, 0
    held: Floats = np.zeros(0)
    with ThreadPoolExecutor(threads, initializer=_silence) as pool:
        for rounds in range(0, _MOST_ROUNDS + 1, _STRIDE):
            grown = pool.map(_Grower.grow, everyone, [_STRIDE if rounds else 0] * len(everyone))
            chances = np.concatenate(list(grown)).reshape(len(columns), -1)
            loss = float(np.average(rows.held_loss(chances), weights=rows.weight[rows.held]))
            if loss < least - _WORTH:
                least, best, held = loss, rounds, chances
            elif rounds >= best + _PATIENCE:
                break
    if not best:
        return None
    tables = [_tables(own, each, best) for own, each in zip(columns, growers, strict=True)]
    return Boosted(best, tables, logit(held, _SUREST))


def _silence() -> None:
    """LightGBM keeps its verbosity for each thread, and else warns on standard output."""
    import lightgbm

    lightgbm.Dataset(np.zeros((1, 1)), params=_SETTINGS).construct()


class _Grower:
    """One outcome's trees on one split."""

    def __init__(
        self,
        columns: Sequence[Binned],
        hit: Mask,
        weight: Floats,
        start: Floats,
        split: tuple[Ints, Ints],
        rate: float,
    ) -> None:
        import lightgbm  # which imports pandas and scikit-learn

        settings = _SETTINGS | {"learning_rate": rate}
        unordered = [place for place, column in enumerate(columns) if not column.ordered]

        def dataset(rows: Ints, reference: Any = None) -> Any:
            return lightgbm.Dataset(
                _matrix(columns, rows),
                label=hit[rows].astype(np.float32),
                weight=weight[rows],
                init_score=start[rows],
                reference=reference,
                categorical_feature=unordered,
                params=settings,
            )

        fitted = dataset(split[0])
        self.booster = lightgbm.Booster(settings, fitted)
        self.booster.add_valid(dataset(split[1], fitted), "held")

    def grow(self, rounds: int) -> Floats:
        """The held-out rows' probabilities, after so many more trees."""
        for _ in range(rounds):
            self.booster.update()
        seen = []

        def record(chances: Floats, _: Any) -> tuple[str, float, bool]:
            seen.append(chances.copy())
            return "", 0.0, False

        self.booster.eval_valid(record)
        return seen[0]


def _matrix(columns: Sequence[Binned], rows: Ints) -> Floats:
    """[rows, columns]"""
    matrix = np.empty((len(rows), len(columns)), np.float32)
    for place, column in enumerate(columns):
        codes = column.codes[rows]
        matrix[:, place] = np.where(column.ordered & (codes == column.size - 1), np.nan, codes)
    return matrix


def _tables(columns: Sequence[Binned], growers: Sequence[_Grower], rounds: int) -> Tables:
    tables: Tables = {}
    for grower in growers:
        for tree in grower.booster.dump_model(num_iteration=rounds)["tree_info"]:
            for sides, value in _leaves(tree["tree_structure"], columns, {}):
                places = tuple(sorted(sides))
                if places not in tables:
                    tables[places] = np.zeros([columns[place].size for place in places])
                tables[places][np.ix_(*(sides[place] for place in places))] += value / len(growers)
    return dict(sorted(tables.items()))


def _leaves(
    node: dict[str, Any], columns: Sequence[Binned], sides: dict[int, Mask]
) -> Iterator[tuple[dict[int, Mask], float]]:
    """Each leaf's value, with the codes [size] that lead to it in each column on its way."""
    if "leaf_value" in node:
        # LightGBM only estimates a leaf's rows while it grows, so its own minimum can be missed.
        if sides and node["leaf_count"] >= MIN_ROWS:
            yield sides, node["leaf_value"]
        return
    place = node["split_feature"]
    column = columns[place]
    if column.ordered:
        left = np.arange(column.size) <= node["threshold"]
        left[-1] = node["default_left"]
    else:
        left = np.zeros(column.size, bool)
        left[list(map(int, str(node["threshold"]).split("||")))] = True
    for child, side in (("left_child", left), ("right_child", ~left)):
        yield from _leaves(node[child], columns, sides | {place: side & sides.get(place, True)})
