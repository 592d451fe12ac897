"""softwave: an AMD GPU in software."""
