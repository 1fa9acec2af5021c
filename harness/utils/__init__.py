"""Errors, files, serialization and console output."""
