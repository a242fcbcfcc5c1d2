"""Scores of rankings and of pseudo-labels."""
