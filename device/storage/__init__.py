"""The home and its files: the configuration, SQLite, and writes that survive a crash."""
