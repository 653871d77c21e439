"""Export as an ONNX graph."""
