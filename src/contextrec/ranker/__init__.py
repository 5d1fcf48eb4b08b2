"""The learned ranker: cheap sources propose candidates, and boosted trees put them in order."""
