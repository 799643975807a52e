# Programs that test the core without Python. They are built on request.
programs = {'check': files('check.c', 'concurrency.c', 'elementwise.c', 'layers.c', 'structural.c'), 'sweep': files('sweep.c')}

foreach name, sources : programs
  executable(
    name,
    [sources, generated_header],
    c_args: c_args,
    include_directories: native_folder,
    link_with: core,
    dependencies: system_libraries,
    build_by_default: false,
  )
endforeach
