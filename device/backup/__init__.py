"""Saving a whole installation as a zip, and restoring it."""
