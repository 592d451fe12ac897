"""MIOpen: the forward path of a convolutional network."""
