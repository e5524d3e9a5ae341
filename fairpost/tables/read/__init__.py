"""From what the user named to batches of rows, with one module for each format."""
