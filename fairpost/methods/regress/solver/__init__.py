"""Corrections that narrow the gap between the groups' errors in a regression."""
