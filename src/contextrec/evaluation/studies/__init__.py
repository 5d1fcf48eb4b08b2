"""The experiments of the two source documents, with each published figure beside ours."""
