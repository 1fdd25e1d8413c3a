"""Enrols one person, from images or guided at the camera."""
