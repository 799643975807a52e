"""Functions whose loops and branches are offered to the compiler before Python runs them."""
