"""Which cells are computed, in what order, into which result."""
