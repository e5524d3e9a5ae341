"""Options, each declared once. Nothing here imports NumPy or Arrow, so that --help is quick."""
