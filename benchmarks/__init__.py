"""Speed against peers, with checked results. See README.md in this folder."""
