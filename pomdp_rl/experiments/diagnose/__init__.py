"""Find out by experiment whether a task needs memory."""
