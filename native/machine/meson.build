machine_sources = files('arm.c', 'asides.c', 'avx.c', 'avx2.c', 'avx512.c', 'copies.c', 'lives.c', 'neon.c', 'orders.c', 'registers.c', 'routine.c', 'tiles.c', 'x86.c', 'x86_words.c')
