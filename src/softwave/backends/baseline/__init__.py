"""What the back ends' baseline tiers share: the bytecode, and its interpreters' handlers."""
