"""Reads labels: their cells, formats and files, and the targets that they give."""
