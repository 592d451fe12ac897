"""Finds the first difference between two runs that `observers.compare` recorded.

runs        reads the journals
elements    types, tolerances, and the comparison of two stretches of memory
search      decides what is comparable with what
text        says what was found
"""
