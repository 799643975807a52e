machine_sources = files('tiles.c')
