"""AMD GPU machine code: decoding, the properties of each opcode, and disassembly."""
