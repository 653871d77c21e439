"""The tree-growing engines, which never import each other."""
