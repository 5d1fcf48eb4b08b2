"""Files, folders, frames and databases to a data set, and results back out."""
