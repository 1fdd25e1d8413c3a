"""The database of people, their access rules and their face samples. It runs no model."""
