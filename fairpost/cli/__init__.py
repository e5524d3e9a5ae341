"""The command line: a thin skin over the functions of the interface."""
