"""Torch code that the model families share: the loop, losses, batching and inference."""
