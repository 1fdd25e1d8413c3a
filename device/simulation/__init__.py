"""Doors without hardware: simulated optics and visitors, and replayed recordings."""
