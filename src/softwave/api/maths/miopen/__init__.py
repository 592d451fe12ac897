"""MIOpen: the forward path of a convolutional network."""

# The modules declare entry points on each other's behalf, and this one imports them all.
from softwave.api.maths.miopen import fusion as fusion
