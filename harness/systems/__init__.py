"""A system: an architecture with its task and pretrained resources."""
