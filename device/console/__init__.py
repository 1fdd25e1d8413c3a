"""The web console: a page and a JSON API, served by a child process of the daemon."""
