"""Carries out whole command lines, and the builds that a miss in the cache asks for."""
