"""Creates and updates task files."""
