"""Events, and the log that keeps them."""
