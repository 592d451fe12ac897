"""The array or argument that an address belongs to."""
