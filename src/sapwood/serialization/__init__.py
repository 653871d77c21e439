"""The versioned model format, which model files and pickles both hold."""
