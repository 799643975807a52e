"""Recording the ops and the arithmetic of one turn as the statements of a procedure."""
