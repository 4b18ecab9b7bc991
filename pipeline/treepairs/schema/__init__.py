"""Field kinds, what ingest learns about the values, inference, and the fields file."""
