"""From a query to a list, one file a stage. Requests, batches, tuning, evaluation and the server all share it.

    queries -> retrieve -> rank -> adjust (context and novelty) -> filters -> fallback -> page -> explain -> results

`pipeline.py` runs the stages from `retrieve` to `page`. `overlay.py` lays live state over the fitted model.
"""
