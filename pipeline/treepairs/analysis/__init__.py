"""From distances to answers."""
