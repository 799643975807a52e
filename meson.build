project(
  'arrayx',
  'c',
  meson_version: '>=1.4',
  default_options: ['c_std=gnu11', 'buildtype=release', 'warning_level=2'],
)

python = import('python').find_installation(pure: false)

subdir('native')
subdir('tests/native')

install_subdir(
  'src/arrayx',
  install_dir: python.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_directories: ['__pycache__', '_table/__pycache__'], # the generators import the table
)

blas_files = run_command(python, 'tools/find_openblas.py', check: true).stdout().splitlines()
foreach file : blas_files
  # Under its own name threadpoolctl would find our copy, and start its threads.
  name = import('fs').name(file).replace('libscipy_openblas', 'libarrayx_openblas')
  install_data(file, rename: name, install_dir: python.get_install_dir() / 'arrayx/_openblas', install_tag: 'runtime')
endforeach
