"""Why each item is in its list, as a sentence and as data. `explain.py` is the way in."""
