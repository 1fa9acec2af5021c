"""The architecture contract, search spaces, target types, metrics and run results. No torch."""
