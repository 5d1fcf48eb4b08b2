"""HTML reports: one file each, with nothing to fetch."""
