"""What every layer uses, and what needs neither the core nor arrays."""
