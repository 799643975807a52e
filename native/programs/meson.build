program_sources = files('actions.c', 'bands.c', 'calls.c', 'kernel.c', 'procedures.c', 'program.c', 'routines.c',
                        'turns.c', 'undoing.c', 'workspaces.c')
