"""Run exported queries on an engine: compare them with `apply`, and time one on many rows.

    python benchmarks/sql_engines.py spark [ROWS]    in local mode; needs Java and pyspark
    python benchmarks/sql_engines.py duckdb|postgres [ROWS]

The policies and rows are those of tests/policies/examples.py. A difference stops the script.
"""

import sys
import tempfile
import time
from contextlib import contextmanager, nullcontext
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
        settings = {"spark.ui.enabled": "false", "spark.sql.warehouse.dir": folder}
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
    compared = [own for own in map(examples.example, examples.NAMES) if not own.refused_in_sql]
    rows = 0
    for at, own in enumerate(compared):
        # Planning a query takes Spark seconds, so each policy gets one other way to store it.
        for how in ("double", ("single", "text")[at % 2]):
            examples.assert_same_in_sql(engine, own, own.stored(how))
            rows += len(own.tried)
    print(f"{engine.dialect}: {len(compared)} policies decide {rows:,} rows as apply does.")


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
    start = {"spark": spark, "postgres": engines.postgres}.get(sys.argv[1])
    with start() if start else nullcontext(engines.DuckDB()) as engine:
        compare(engine)
        measure(engine, int(sys.argv[2]) if sys.argv[2:] else 10**6)


if __name__ == "__main__":
    main()
