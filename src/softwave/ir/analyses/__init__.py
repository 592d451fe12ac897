"""Analyses of the IR. They leave a function as it is."""
