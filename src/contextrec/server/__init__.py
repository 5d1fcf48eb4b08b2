"""HTTP: the recommender service and the cross-domain node, on the same plumbing."""
