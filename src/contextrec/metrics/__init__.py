"""Figures and intervals from ranks and predictions."""
