"""The model families, which do not import each other."""
