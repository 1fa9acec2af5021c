"""Tasks: their schema, loading, splits, hierarchy, and label and submission files."""
