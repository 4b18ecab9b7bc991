"""Clusters, storage, commits and progress. Nothing here knows what a record is."""
