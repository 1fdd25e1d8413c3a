"""The Python API. The commands and the console only parse and print."""
