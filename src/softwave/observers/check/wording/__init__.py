"""Says what happened, and what is likely to mend it. A file for each family of findings."""
