"""The whole interface of each of AMD's libraries, so that a binary loads whatever it names."""
