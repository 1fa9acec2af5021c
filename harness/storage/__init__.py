"""Workspace paths and locks, the plugin registry and downloads."""
