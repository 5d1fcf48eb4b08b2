"""From a query to a list: masks, top N and reasons. Lists, batches, evaluation and the server share it."""
