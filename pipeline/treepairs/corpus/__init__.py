"""Ingest, and the partitioned Parquet corpus that it writes."""
