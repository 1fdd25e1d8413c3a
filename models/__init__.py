"""Model manifests, and the ONNX files that ship with the package."""
