"""Hugging Face encoders. `transformers` is optional, so it is imported only on use."""
