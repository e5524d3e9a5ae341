"""Run exported queries on an engine: compare them with `apply`, and time one on many rows.

    python benchmarks/sql_engines.py spark [ROWS]    in local mode; needs Java and pyspark
    python benchmarks/sql_engines.py duckdb|postgres [ROWS]

The policies and rows are those of tests/policies/examples.py. A difference stops the script.
"""

import logging
import sys
import tempfile
import time
from contextlib import contextmanager, nullcontext
from itertools import cycle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

sys.path.append(str(Path(__file__).parents[1]))

import fairpost
from tests.policies import engines, examples

# The same rows in SQL and in `made_rows`.
MAKE = (
    "CREATE TEMPORARY {kind} many AS SELECT id, 18 + id % 60 AS age, "
    "CAST(id * 7919 % 10007 AS {double}) / 10007 AS score, "
    "CASE WHEN id % 3 = 0 THEN 'Female' ELSE 'Male' END AS sex FROM {ids}"
)
WORDS = {
    "duckdb": {"kind": "TABLE", "double": "DOUBLE", "ids": "range({}) AS ids(id)"},
    "postgres": {"kind": "TABLE", "double": "float8", "ids": "generate_series(0::int8, {} - 1) id"},
    "spark": {"kind": "VIEW", "double": "DOUBLE", "ids": "range({})"},
}


class Spark:
    dialect = "spark"

    def __init__(self, session, folder: str) -> None:
        self.session, self.folder, self.tables = session, folder, 0

    def run(self, query: str, rows: pa.Table, table: str = "scored") -> list[dict]:
        self.tables += 1
        pq.write_table(rows, path := f"{self.folder}/{self.tables}.parquet")
        self.session.read.parquet(path).createOrReplaceTempView(table)
        return [row.asDict() for row in self.session.sql(query).collect()]

    def execute(self, statement: str) -> list:
        return self.session.sql(statement).collect()


@contextmanager
def spark():
    from pyspark.sql import SparkSession

    with tempfile.TemporaryDirectory() as folder:
        settings = {"spark.sql.warehouse.dir": folder}
        settings |= dict.fromkeys(["spark.ui.enabled", "spark.ui.showConsoleProgress"], "false")
        settings |= dict.fromkeys(["spark.driver.host", "spark.driver.bindAddress"], "127.0.0.1")
        with SparkSession.builder.master("local[*]").config(map=settings).getOrCreate() as session:
            session.sparkContext.setLogLevel("ERROR")
            yield Spark(session, folder)


def made_rows(count: int) -> pa.Table:
    ids = np.arange(count)
    sex = pa.array(["Female", "Male"]).take((ids % 3 > 0).view(np.int8))
    return pa.table(
        {"id": ids, "score": ids * 7919 % 10007 / 10007, "sex": sex, "age": 18 + ids % 60}
    )


def compare(engine) -> None:
    examples.assert_text_stays_text(engine)
    names = [name for name in examples.NAMES if not examples.example(name).refused_in_sql]
    # Planning a query takes Spark seconds, so the ways to store a column take turns.
    for name, how in zip(names, cycle(["double", "single", "text"])):
        own = examples.example(name)
        examples.assert_same_in_sql(engine, own, own.stored(how))
        print(f"{name}, stored as {how}: {len(own.tried):,} rows as in apply", flush=True)


def measure(engine, count: int) -> None:
    policy, words = examples.example("1/bands").policy, WORDS[engine.dialect]
    engine.execute(MAKE.format(**words).format(count))
    query = fairpost.export(policy, dialect=engine.dialect, table="many")
    start = time.perf_counter()
    (found,) = engine.execute(f"SELECT sum(decision * id), count(decision) FROM ({query}) AS q")
    seconds = time.perf_counter() - start
    decided = policy.apply(made_rows(count), allow_drift=True).rows["decision"].to_numpy()
    if tuple(found) != (int(decided @ np.arange(count)), count):
        sys.exit(f"{engine.dialect} decides the {count:,} rows otherwise than apply")
    print(f"{engine.dialect}: {count:,} rows by bands with a lottery in {seconds:.1f} s.")


def main() -> None:
    if not sys.argv[1:] or sys.argv[1] not in WORDS:
        sys.exit(__doc__)
    logging.getLogger("fairpost").disabled = True  # the made rows have drifted, as they should
    start = {"spark": spark, "postgres": engines.postgres}.get(sys.argv[1])
    with start() if start else nullcontext(engines.DuckDB()) as engine:
        compare(engine)
        measure(engine, int(sys.argv[2]) if sys.argv[2:] else 10**6)


if __name__ == "__main__":
    main()
