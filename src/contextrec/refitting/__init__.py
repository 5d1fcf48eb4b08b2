"""Making a model again from its sources, and deciding whether the new one may replace it."""
