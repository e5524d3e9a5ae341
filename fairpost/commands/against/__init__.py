"""`--against`: the rows of `report` and `check` beside those of an earlier period."""
