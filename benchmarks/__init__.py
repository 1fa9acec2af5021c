"""Benchmarks against reference implementations. Not part of the installed package."""
