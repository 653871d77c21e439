"""The calculations behind the splits of a tree."""
