"""What a kernel's accesses and fences mean under the memory model."""
