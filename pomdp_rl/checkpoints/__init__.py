"""The format of checkpoints, its migrations, and the replay's files."""
