"""Finds the first difference between two runs that `observers.compare` recorded.

runs        reads the journals
elements    types, tolerances, and the comparison of two stretches of memory
search      decides what is comparable with what
stores      finds the source line behind a difference
text        says what was found
"""
