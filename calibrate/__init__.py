"""Setting a camera up: measuring its point spread function."""
