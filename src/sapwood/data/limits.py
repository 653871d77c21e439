"""Maximum input sizes. Larger input raises a ValueError."""

MAX_ROWS = 2**31 - 1
MAX_COLUMNS = 10_000_000  # for sparse matrices; table files have a lower limit
MAX_CATEGORIES = 1_000_000
MAX_CLASSES = 10_000
