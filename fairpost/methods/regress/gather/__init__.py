"""The passes that `regress` makes over the rows."""
