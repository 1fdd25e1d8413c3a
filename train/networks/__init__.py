"""The PyTorch networks, built from operations that onnxruntime runs in int8.

A module's attribute names become the names of the ONNX initialisers. Renaming one stops `--start`
from loading the models that are already exported.
"""
