"""The lock's state machine and its commands. Nothing here does I/O."""
