"""The experiments of the two source documents, with each published result beside ours."""
