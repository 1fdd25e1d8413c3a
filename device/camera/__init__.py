"""Raw frames: their format, capture, file decoding, exposure control and binning."""
