"""The JSON API. Each route validates a request and calls `lensfr.Installation`."""
