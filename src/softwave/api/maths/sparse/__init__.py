"""hipSPARSE, and as much of rocSPARSE as a program needs to start."""
