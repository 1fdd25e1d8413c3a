"""Training data: portraits, simulated cameras, augmentation and the example cache."""
