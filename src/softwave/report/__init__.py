"""Text, CSV and HTML, made from what a run recorded."""
