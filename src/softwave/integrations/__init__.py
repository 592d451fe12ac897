"""Adapters for other Python tools: Triton and pytest."""

import os

# On PYTHONPATH, this makes Triton use softwave with no change to the script.
STARTUP_FOLDER = os.path.join(os.path.dirname(__file__), "startup")
