program_sources = files('actions.c', 'bands.c', 'calls.c', 'kernel.c', 'program.c', 'routines.c')
