"""Running a loop or a branch once, on stand-ins, to write a procedure."""
