"""A learned distance, as it is stored."""
