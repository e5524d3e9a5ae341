"""SOURCE: DuckDB's GROUP BY for sums of an amount. Prints the gaps that they imply."""

import json
import sys

import duckdb

query = """
SELECT max(total) - min(total), max(mean) - min(mean), max(spread) - min(spread) FROM (
    SELECT sum(score) FILTER (old_decision = 1) AS total, avg(score) AS mean,
        stddev_pop(score) AS spread, avg(label)
    FROM rows GROUP BY sex, race
)
"""
(gaps,) = duckdb.read_parquet(sys.argv[1]).query("rows", query).fetchall()
print(json.dumps(dict(zip(("sum", "average", "std"), gaps, strict=True))))
