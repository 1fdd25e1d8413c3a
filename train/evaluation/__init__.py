"""Evaluates the whole pipeline on datasets of photos or frames. It does not need PyTorch."""
