"""Growing extremely randomized trees straight from a matrix of floats.

A random threshold needs only its feature's range, so binning the table would take longer than
growing a tree. The draws, gains and ties are those of `splitter.random_search`, and so are the
trees.
"""
