"""Growing the subtree of a node of at most 32 rows, on 32-bit lanes.

Most of a tree's nodes are this small, and the general search spends longer on setting each one up
than on searching it. Here the rows are copied once, and a node is a bitmask of them. A node whose
best split cannot be proved in narrow lanes goes back to the general search.
"""
