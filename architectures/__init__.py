"""The built-in architectures, one module each."""
