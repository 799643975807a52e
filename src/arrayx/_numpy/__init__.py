"""Functions beyond the standard that have NumPy's names and signatures, and NumPy's protocols."""
