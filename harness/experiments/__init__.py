"""Workflows: sweeps, final training, learning curves, ensembling, prediction and publishing."""
