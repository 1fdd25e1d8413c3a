"""The long-running service, and the client side of its commands."""
