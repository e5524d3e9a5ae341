"""SOURCE TARGET: the Polars one-liner that scans, hashes and sinks Parquet or CSV."""

import sys

import polars as pl

decision = (pl.col("id").hash(0) / 2.0**64 < pl.col("score")).cast(pl.Int8)
if sys.argv[1].endswith(".csv"):
    pl.scan_csv(sys.argv[1]).with_columns(decision=decision).sink_csv(sys.argv[2])
else:
    pl.scan_parquet(sys.argv[1]).with_columns(decision=decision).sink_parquet(sys.argv[2])
