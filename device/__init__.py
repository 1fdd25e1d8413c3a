"""Everything that runs on the door."""
