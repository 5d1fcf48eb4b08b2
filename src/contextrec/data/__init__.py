"""The in-memory types: data set, catalogue, vocabulary, events and query; and splits."""
