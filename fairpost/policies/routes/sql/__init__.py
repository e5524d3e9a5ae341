"""A policy as one SELECT, for DuckDB, PostgreSQL and Spark."""
