"""From decided batches to files, with one module for each format."""
