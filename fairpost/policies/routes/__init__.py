"""The routes to a decision that need no file: one row in Python, and SQL."""
