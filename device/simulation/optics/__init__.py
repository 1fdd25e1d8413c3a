"""The simulator: a physical model of a lensless camera. Lengths are in millimetres."""
