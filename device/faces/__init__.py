"""Face detection, alignment, quality assessment and embedding."""
