"""The passes of `prepend` over the rows: its task and candidates, then their losses."""
