"""Code that assumes another wave size."""
