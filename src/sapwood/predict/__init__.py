"""Prediction: packed node layouts, and the kernels that traverse them."""
