"""The records that every tree is made of. Their field names are part of the model file.

Nodes are stored in preorder: a node, then the subtree of each child. So `n_children` alone defines
the shape, a subtree is a slice, and subtrees grown separately are joined by concatenation.
"""

import numpy as np

LEAF = -1  # the `feature` of a leaf
ALL_BRANCHES = -1  # a `missing_branch` that splits the row into fractional instances, as in C4.5

NODE = np.dtype(
    [
        # Numerical feature: the threshold, as the largest key that takes branch 0.
        # Categorical feature: the number of the node's ROUTE records.
        ("cut", "<i8"),
        ("feature", "<i4"),
        ("n_children", "<i4"),
        ("missing_branch", "<i4"),  # also taken by categories that have no route
        ("saw_missing", "?"),  # whether a training row of the node had a missing value
    ]
)
# A route maps a category to a branch. A node's routes are sorted by code.
ROUTE = np.dtype([("code", "<i4"), ("branch", "<i4")])
CLASS_WEIGHT = np.dtype([("label", "<u2"), ("weight", "<f8")])  # one class's weight at a leaf
