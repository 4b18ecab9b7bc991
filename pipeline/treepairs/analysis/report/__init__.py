"""One HTML page about a result."""
