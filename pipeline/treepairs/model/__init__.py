"""A distance as it is stored, and what is fitted for it without labels."""
