"""What is kept on disk: the model file with its parts and migrations, and a private node's draws."""
