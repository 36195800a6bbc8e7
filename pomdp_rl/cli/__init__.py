"""The command line: one command a file, and the only place that reads configs."""
