"""The explanation of one prediction."""
