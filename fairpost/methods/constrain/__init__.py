"""The best decisions that meet rate constraints."""
