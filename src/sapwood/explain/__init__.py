"""Explanations of how a model was grown and of why it predicts what it does."""
