"""The impurity criteria, each written once for kernels and for Python.

A node's target is a set of totals: the weight of each class, or the weighted sum of each output.
A criterion is a Bregman divergence of a child's mean from its parent's. Summed over children and
totals, it is the split's impurity decrease times the node's weight. Gini impurity is squared error
on class indicators, and entropy is Poisson deviance on them, so two classes cover four criteria.
"""

from typing import NamedTuple, Protocol

from sapwood.jit.arithmetic import LOG2_E, log2_ratio
from sapwood.jit.decorators import method
from sapwood.jit.simd import Vector, maximum

TINY = 1e-100  # replaces zero as a divisor and in logarithms


class Criterion(Protocol):
    """What kernels need of a criterion. Implement it as a NamedTuple with `@method` methods."""

    @property
    def tie_tolerance(self) -> float:
        """Two gains are tied if they differ by less than this times the node's weight."""

    def compute_divergence(
        self, total: Vector, weight: Vector, node_total: Vector, node_weight: Vector
    ) -> Vector:
        """Return what one total of one child contributes to the weighted gain."""

    def compute_bound_factor(self, node_total: float, node_weight: float) -> float:
        """Return an upper bound on the ratio of a split's gain to its gain in squared error."""

    def is_bound_tight(self) -> bool:
        """Return whether that upper bound equals the gain."""


class SquaredErrorCriterion(NamedTuple):
    """Gini impurity and squared error."""

    tie_tolerance: float = 1e-24

    @method
    def compute_divergence(
        self, total: Vector, weight: Vector, node_total: Vector, node_weight: Vector
    ) -> Vector:
        """Return weight × (child mean − node mean)², with a single division."""
        difference = total * node_weight - node_total * weight
        return difference * difference * (1.0 / maximum(weight * node_weight * node_weight, TINY))

    @method
    def compute_bound_factor(self, node_total: float, node_weight: float) -> float:
        """Return 1, since this gain is the gain in squared error."""
        return 1.0

    @method
    def is_bound_tight(self) -> bool:
        """Return True."""
        return True


class EntropyCriterion(NamedTuple):
    """Entropy and Poisson deviance, in bits."""

    tie_tolerance: float = 4e-15

    @method
    def compute_divergence(
        self, total: Vector, weight: Vector, node_total: Vector, node_weight: Vector
    ) -> Vector:
        """Return total × log₂(child mean / node mean)."""
        observed = total * node_weight
        expected = node_total * weight
        return total * log2_ratio(maximum(observed, TINY), maximum(expected, TINY))

    @method
    def compute_bound_factor(self, node_total: float, node_weight: float) -> float:
        """Return the factor that gives Pearson's χ², an upper bound since ln x <= x − 1."""
        return LOG2_E * node_weight / maximum(node_total, TINY)

    @method
    def is_bound_tight(self) -> bool:
        """Return False."""
        return False
