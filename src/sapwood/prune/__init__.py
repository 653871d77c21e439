"""Cost-complexity and pessimistic pruning."""
