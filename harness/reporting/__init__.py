"""Renders leaderboards as Markdown, LaTeX, CSV and plots. It makes no decisions."""
