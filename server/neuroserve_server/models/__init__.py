"""Model bundles and their ONNX sessions."""
