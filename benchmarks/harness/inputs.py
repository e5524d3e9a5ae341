"""Seeded input files of any size, written a batch at a time and kept in a cache folder."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

SAMPLE_DATA = Path(__file__).parents[2] / "sample_data"
BATCH_ROWS = 2**20
RACES = ["White", "Black", "Asian", "Hispanic", "Other"]
CANDIDATES = 20
GROUP_VALUES = (10, 12, 14, 16)

Columns = dict[str, np.ndarray | pa.Array]


@dataclass(frozen=True)
class Input:
    rows: int
    kind: str = "binary"
    groups: int = 10
    key: str = "integer"
    features: int = 0
    suffix: str = "parquet"
    seed: int = 0
    classes: int = 6  # of the kinds "multiclass" and "occupations"

    def path(self, cache: Path) -> Path:
        """The file, made if the cache lacks it. Editing this module makes every file anew."""
        version = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:8]
        name = "-".join(map(str, astuple(self))) + f".{self.suffix}"
        path = cache / f"inputs-{version}" / name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            _write(self._batches(), path)
        return path

    def _batches(self) -> Iterator[pa.Table]:
        for start in range(0, self.rows, BATCH_ROWS):
            rows = min(BATCH_ROWS, self.rows - start)
            random = np.random.default_rng([self.seed, start])
            columns = _KINDS[self.kind](self, random, rows)
            for feature in range(self.features):
                columns[f"x_{feature}"] = random.standard_normal(rows, np.float32)
            ids = _uuids(random, rows) if self.key == "uuid" else np.arange(start, start + rows)
            yield pa.table({"id": ids} | columns)


def _write(batches: Iterator[pa.Table], path: Path) -> None:
    first = next(batches)
    unfinished = path.with_suffix(".part")
    if path.suffix == ".csv":
        plain = pyarrow.csv.WriteOptions(quoting_style="none")
        writer = pyarrow.csv.CSVWriter(unfinished, first.schema, write_options=plain)
    else:
        writer = pq.ParquetWriter(unfinished, first.schema)
    with writer:
        for batch in chain([first], batches):
            writer.write_table(batch)
    unfinished.replace(path)


def _uuids(random: np.random.Generator, rows: int) -> pa.Array:
    digits = np.frombuffer(b"0123456789abcdef", np.uint8)
    text = digits[random.integers(16, size=(rows, 36), dtype=np.uint8)]
    text[:, [8, 13, 18, 23]] = ord("-")
    return pa.array(text.view("S36").ravel()).cast(pa.string())


def _sigmoid(logit: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logit))


def _coin(random: np.random.Generator, chance: np.ndarray) -> np.ndarray:
    return (random.random(len(chance)) < chance).astype(np.int8)


def _binary(shape: Input, random: np.random.Generator, rows: int) -> Columns:
    """Groups are sex by race. Their base rates differ, and the score is too high for women."""
    races = shape.groups // 2
    names = (RACES + [f"Race {number}" for number in range(len(RACES), races)])[:races]
    sex, race = random.integers(2, size=rows), random.integers(races, size=rows)
    logit = 1.8 * random.standard_normal(rows) - 1 + 0.8 * sex - 0.2 * (race % 5)
    return {
        "sex": pa.array(["Female", "Male"]).take(sex),
        "race": pa.array(names).take(race),
        "label": _coin(random, _sigmoid(logit - 0.8 * (1 - sex))),
        "score": _sigmoid(logit),
        "old_decision": (logit + random.standard_normal(rows) > 0).astype(np.int8),
    }


def _probabilities(shape: Input, random: np.random.Generator, rows: int) -> Columns:
    """Four probabilities, different in every row."""
    chances = random.dirichlet([1.5, 0.3, 0.3, 0.2], rows).T
    return _outcomes(random, chances[1]) | dict(
        zip([f"p_{x}" for x in RACES], chances, strict=False)
    )


def _flags(shape: Input, random: np.random.Generator, rows: int) -> Columns:
    """Fifty independent flags, of which a row has five on average."""
    shares = np.linspace(0.01, 0.19, 50)
    flags = {f"i_{n}": _coin(random, np.full(rows, share)) for n, share in enumerate(shares)}
    return _outcomes(random, flags["i_0"]) | flags


def _outcomes(random: np.random.Generator, shift: np.ndarray) -> Columns:
    logit = 1.8 * random.standard_normal(len(shift))
    return {
        "label": _coin(random, _sigmoid(logit)),
        "old_decision": (logit > shift).astype(np.int8),
    }


def _multiclass(shape: Input, random: np.random.Generator, rows: int) -> Columns:
    """The model mistakes class 0 for class 1 more often than not."""
    label = random.integers(shape.classes, size=rows)
    odds = np.exp(random.standard_normal((shape.classes, rows)))
    odds[label, np.arange(rows)] *= 50
    odds[1] += 0.6 * odds[0]
    odds[0] *= 0.4
    chances = (odds / odds.sum(axis=0)).astype(np.float32)
    return {f"p_{name}": chances[name] for name in range(shape.classes)} | {"label": label}


def _occupations(shape: Input, random: np.random.Generator, rows: int) -> Columns:
    """A weak, calibrated model of classes that differ in size, each leaning to one sex."""
    sex, places = random.integers(2, size=rows), np.arange(shape.classes)[:, None]
    logit = 1.2 * random.standard_normal((shape.classes, rows), np.float32)
    odds = np.exp(logit - places / shape.classes + 0.7 * np.cos(2 * places) * (2 * sex - 1))
    chances = odds / odds.sum(axis=0)
    label = (random.random(rows) > chances.cumsum(axis=0)[:-1]).sum(axis=0)
    scores = {f"p_{name}": own.astype(np.float32) for name, own in enumerate(chances)}
    return {"sex": pa.array(["Female", "Male"]).take(sex), "label": label} | scores


def _candidates(shape: Input, random: np.random.Generator, rows: int) -> Columns:
    """Candidate 0 is the best overall; each of the next six is far better on one group."""
    codes = [random.integers(values, size=rows) for values in GROUP_VALUES]
    logit = 2 * random.standard_normal(rows, np.float32)
    columns: Columns = {"label": _coin(random, _sigmoid(logit))}
    for column, values in enumerate(GROUP_VALUES):
        columns[f"g_{column}"] = pa.array([f"v{n}" for n in range(values)]).take(codes[column])
    for model in range(CANDIDATES):
        noise = np.full(rows, 2.5 if model else 1.5, np.float32)
        if 1 <= model <= 6:
            noise[codes[model % len(codes)] == model] = 0.1
        chance = _sigmoid(logit + noise * random.standard_normal(rows, np.float32))
        columns[f"m_{model}"] = chance.round(3)
    return columns


def _miscalibrated(shape: Input, random: np.random.Generator, rows: int) -> Columns:
    """The model misses the effects of five categories and two numbers, and some interactions."""
    fixed = np.random.default_rng(0)
    sizes = (2, 5, 7, 14, 16)
    codes = [random.integers(size, size=rows) for size in sizes]
    age, hours = random.integers(17, 80, size=rows), random.normal(40, 12, rows).round()
    logit = 1.8 * random.standard_normal(rows) - 1.5
    missed = sum(0.2 * fixed.normal(size=n)[code] for n, code in zip(sizes, codes, strict=True))
    missed += 0.3 * fixed.normal(size=sizes[1:3])[codes[1], codes[2]] - 0.2 * logit * codes[0]
    missed += 0.6 * ((age > 50) & (codes[0] == 1)) - ((age - 45) / 30) ** 2 + (hours - 40) / 60
    columns = {
        f"g_{column}": pa.array([f"v{n}" for n in range(size)]).take(codes[column])
        for column, size in enumerate(sizes)
    }
    label = _coin(random, _sigmoid(logit + missed))
    return columns | {"age": age, "hours": hours, "label": label, "score": _sigmoid(logit)}


def _adult(shape: Input, random: np.random.Generator, rows: int) -> Columns:
    """Adult's rows drawn with replacement, with the scores jittered to undo the ties."""
    people = pq.read_table(SAMPLE_DATA / "adult_fit.parquet")
    columns = _adult_columns(people.take(random.integers(len(people), size=rows)))
    score = np.clip(columns["score"], 1e-6, 1 - 1e-6)
    logit = np.log(score / (1 - score)) + 0.05 * random.standard_normal(rows)
    return columns | {"score": _sigmoid(logit)}


def _adult_oracle(shape: Input, random: np.random.Generator, rows: int) -> Columns:
    return _adult_columns(pq.read_table(SAMPLE_DATA / "adult_oracle.parquet")[:rows])


def _adult_columns(people: pa.Table) -> Columns:
    return {
        "sex": people["sex"],
        "spouse": (people["marital"].to_numpy() == "Married-civ-spouse").astype(np.int8),
        "private": (people["workclass"].to_numpy() == "Private").astype(np.int8),
        "label": people["label"],
        "score": people["score"].to_numpy(),
    }


def _crime(shape: Input, random: np.random.Generator, rows: int) -> Columns:
    towns = pq.read_table(SAMPLE_DATA / "crime_fit.parquet").drop_columns("id")
    towns = towns.take(np.arange(rows) % len(towns))
    return dict(zip(towns.column_names, towns.columns, strict=True))


_KINDS: dict[str, Callable[[Input, np.random.Generator, int], Columns]] = {
    "binary": _binary,
    "multiclass": _multiclass,
    "occupations": _occupations,
    "candidates": _candidates,
    "miscalibrated": _miscalibrated,
    "probabilities": _probabilities,
    "flags": _flags,
    "adult": _adult,
    "adult_oracle": _adult_oracle,
    "crime": _crime,
}
