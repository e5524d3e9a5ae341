"""The commands that fit nothing. Each has its `options`, and the `run` that does its work."""
