"""Imports people from a roster file and a directory of photos."""
