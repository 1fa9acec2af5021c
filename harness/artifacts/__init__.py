"""Saved models: metadata, saving and loading."""
