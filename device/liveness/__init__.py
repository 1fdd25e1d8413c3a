"""Presentation attack detection (PAD), from a face's response to two illuminators."""
