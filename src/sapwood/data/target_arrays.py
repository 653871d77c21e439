"""The targets in the form that kernels read."""

from typing import NamedTuple

import numpy as np


class TargetArrays(NamedTuple):
    """What is predicted, as [output, row]. Either `labels` or `values` has no outputs."""

    labels: np.ndarray  # classes, numbered across all outputs
    values: np.ndarray
    class_starts: np.ndarray  # each output's first label, then the number of labels
