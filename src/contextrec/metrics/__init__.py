"""Metrics and their intervals, from ranked lists and predicted ratings."""
