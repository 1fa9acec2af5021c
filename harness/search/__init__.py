"""Hyperparameter search: studies, samplers and pruning. The only importer of Optuna."""
