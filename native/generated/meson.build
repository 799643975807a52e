# The C that follows from the op table. It is written to the build folder, and never committed.
root = meson.project_source_root()
generated = custom_target(
  output: ['elementwise_entries.h', 'elementwise_ops.h', 'elementwise_loops.h', 'elementwise_vector_loops.h', 'row_calls.h', 'core.c'],
  command: [python, '-B', root / 'tools/generate_c.py', '@OUTDIR@'],
  depend_files: files(
    root / 'native/arrayx.h',
    root / 'src/arrayx/_table/chain.py',
    root / 'src/arrayx/_table/elementwise.py',
    root / 'src/arrayx/_table/layers.py',
    root / 'src/arrayx/_table/rows.py',
    root / 'src/arrayx/_table/special.py',
    root / 'src/arrayx/_table/structural.py',
    root / 'tools/codegen/calls.py',
    root / 'tools/codegen/loops.py',
    root / 'tools/generate_c.py',
  ),
)
