"""Which values are undefined, and which are ever used."""
