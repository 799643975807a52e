"""Seeded searches for a crash, a hang, a leak or an unexpected exception. `make fuzz` runs a long one."""
