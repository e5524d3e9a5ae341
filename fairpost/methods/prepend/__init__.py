"""Choosing among candidate models, group by group."""
