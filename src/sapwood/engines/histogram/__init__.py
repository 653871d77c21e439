"""The histogram engine: trees split at bin edges, from sums that add up across shards."""
