"""Comparing set-ups on held-out events, with intervals and a verdict."""
