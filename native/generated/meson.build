# The C that follows from the op table. It is written to the build folder, and never committed.
root = meson.project_source_root()
inputs = files(root / 'native/arrayx.h', root / 'tools/generate_c.py')
foreach name : ['__init__', 'chain', 'codes', 'elementwise', 'formats', 'inference', 'layers', 'machine', 'matrices', 'numerics', 'reductions', 'rows', 'special', 'structural']
  inputs += files(root / 'src/arrayx/_table' / name + '.py')
endforeach
foreach name : ['blocks', 'entries', 'loops', 'roles']
  inputs += files(root / 'tools/codegen' / name + '.py')
endforeach

generated = custom_target(
  output: [
    'codes.h',
    'machine_codes.h',
    'formats.h',
    'prototypes.h',
    'entries.h',
    'row_calls.h',
    'elementwise_ops.h',
    'elementwise_loops.h',
    'elementwise_vector_loops.h',
    'core.c',
  ],
  command: [python, '-B', root / 'tools/generate_c.py', '@OUTDIR@'],
  depend_files: inputs,
)
generated_header = generated[0] # a target that lists one waits for all
