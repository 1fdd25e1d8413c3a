"""From camera frames to access decisions. Nothing here needs the daemon, a lock or a log."""
