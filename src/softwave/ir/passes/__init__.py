"""Transformations of the IR. manager.py runs each, and pipeline.py orders the common ones."""
