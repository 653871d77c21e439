"""The search for the best split of one node. Start with `state`, `best_split` and `splitters`."""
