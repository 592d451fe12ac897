"""Estimates of the time that a real card would take."""
