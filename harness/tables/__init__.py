"""Reads and writes tabular files."""
