"""What each transform makes of a procedure."""
