"""Putting the items that have no events into lists. `stage.py` is the way in."""
