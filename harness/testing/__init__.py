"""The checks that every architecture must pass."""
