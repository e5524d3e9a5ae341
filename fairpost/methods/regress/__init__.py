"""Explaining and reducing the error gap of a regression model."""
