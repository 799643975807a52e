# Scalar special functions. They are compiled once, and the loops of every instruction set call them.
special_sources = files('activations.c', 'bessel.c', 'gamma.c', 'incomplete.c', 'logistic.c', 'normal.c', 'variates.c', 'zeta.c')
