"""Writes submissions, and reads predictions."""
