"""Cremonesi, Garza, Quintarelli and Turrin, "Top-N recommendations on Unpopular Items with Contextual Knowledge"."""
