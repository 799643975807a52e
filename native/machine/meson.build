machine_sources = files('avx2.c', 'lives.c', 'orders.c', 'registers.c', 'routine.c', 'tiles.c', 'x86.c')
