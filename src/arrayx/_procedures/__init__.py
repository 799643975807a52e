"""Procedures: Python's own loops and branches, as typed statements on numbers and on arrays that change in place."""
