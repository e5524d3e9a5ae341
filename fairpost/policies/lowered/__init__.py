"""The lowered form: what a kind of rules computes for one row, said once as a graph.

A batch, a single row, a row's reasons and a SQL query are all derived from it.
"""
