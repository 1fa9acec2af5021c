"""The public functions. Each validates its arguments, calls a workflow and returns plain data."""
