"""Architectures that are scikit-learn estimators."""
