"""Reweighing class probabilities for a metric that is known only through an oracle."""
