"""What is kept on disk: the model file, result files and the events database."""
