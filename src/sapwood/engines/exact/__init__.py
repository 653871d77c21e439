"""The exact engine, which considers every threshold of every feature.

`trainer.TreeTrainer` grows trees, and `node_search.NodeSearcher` searches a single node. Below
them, `scheduler` calls the kernel in `grower`, which uses `splitter` and `partition` on each node.
"""
