"""Records in memory, split by path and JSON type. Nothing here knows what a distance is."""
