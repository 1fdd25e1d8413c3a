"""ONNX models: their manifests, installation and inference."""
