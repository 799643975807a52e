cc = meson.get_compiler('c')
native_folder = include_directories('.')
system_libraries = [dependency('threads'), dependency('dl'), cc.find_library('m', required: false)]

subdir('generated')
subdir('machine')
subdir('programs')
subdir('special')

# Results must not depend on the compiler's choice of fused operations, and integers wrap. errno and the
# floating-point flags are never read, which lets loops with square roots and selections vectorise.
c_args = ['-fwrapv', '-ffp-contract=off', '-fno-math-errno', '-fno-trapping-math', '-fno-strict-aliasing', '-D_GNU_SOURCE']

# A loop that is marked as safe to vectorise need not be, and conditions are joined bitwise so that they do not branch.
if cc.get_id() == 'clang'
  c_args += ['-Wno-pass-failed', '-Wno-bitwise-conditional-parentheses'] + cc.get_supported_arguments('-Wno-bitwise-instead-of-logical')
endif

instruction_sets = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma', '-mbmi2', '-mf16c']
  instruction_sets += {
    'avx2': avx2,
    'avx512': avx2 + ['-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl', '-mprefer-vector-width=512'],
  }
endif

kernel_sources = files(
  'kernels/by_scalar.c',
  'kernels/cast.c',
  'kernels/cell_tiles.c',
  'kernels/cells.c',
  'kernels/chain.c',
  'kernels/copy.c',
  'kernels/elementary.c',
  'kernels/elementwise.c',
  'kernels/factoring.c',
  'kernels/fft.c',
  'kernels/fold.c',
  'kernels/install.c',
  'kernels/layers.c',
  'kernels/philox.c',
  'kernels/product.c',
  'kernels/sort.c',
  'kernels/stored_rows.c',
)

# In unrolled vector code, these checks double the time to build and to run.
kernel_args = []
if '@0@'.format(get_option('b_sanitize')).contains('address')
  kernel_args = ['-fno-sanitize=null,pointer-overflow', '-fno-sanitize-address-use-after-scope']
endif

kernels = []
built_sets = []
foreach name, flags : instruction_sets
  if name in get_option('instruction_sets')
    built_sets += '-DAX_BUILT_' + name
    kernels += static_library(
      'kernels_' + name,
      [kernel_sources, generated_header],
      c_args: c_args + kernel_args + flags + ['-DAX_ISA=' + name],
      gnu_symbol_visibility: 'hidden',
      pic: true,
    )
  endif
endforeach

sources = files(
  'arrayx.c',
  'dense/condensing.c',
  'dense/finishing.c',
  'dense/halves.c',
  'dense/matrix.c',
  'dense/multiply.c',
  'dense/panels.c',
  'dense/reflectors.c',
  'dense/triangular.c',
  'dense/tridiagonal.c',
  'dense/weighing.c',
  'kernels/kernels.c',
  'kernels/scaled_norm.c',
  'layers/adam.c',
  'layers/attention.c',
  'layers/channel_norm.c',
  'layers/convolution.c',
  'layers/convolution_weights.c',
  'layers/images.c',
  'layers/line_norm.c',
  'layers/linear.c',
  'layers/operands.c',
  'layers/pooling.c',
  'layers/quantized.c',
  'layers/sequels.c',
  'layers/recurrence.c',
  'layers/softmax.c',
  'layers/winograd.c',
  'ops/bisect.c',
  'ops/bits.c',
  'ops/cholesky.c',
  'ops/copies.c',
  'ops/creation.c',
  'ops/eigen.c',
  'ops/elementwise.c',
  'ops/fft_plan.c',
  'ops/fft_run.c',
  'ops/folding.c',
  'ops/fourier.c',
  'ops/gather.c',
  'ops/in_order.c',
  'ops/key_counting.c',
  'ops/key_sort.c',
  'ops/lapack.c',
  'ops/lu.c',
  'ops/masks.c',
  'ops/matmul.c',
  'ops/matrices.c',
  'ops/partition.c',
  'ops/qr.c',
  'ops/random.c',
  'ops/reductions.c',
  'ops/scan.c',
  'ops/select.c',
  'ops/signals.c',
  'ops/sort.c',
  'ops/svd.c',
  'ops/views.c',
  'runtime/array.c',
  'runtime/blas.c',
  'runtime/blas_gate.c',
  'runtime/dtype.c',
  'runtime/error.c',
  'runtime/hashes.c',
  'runtime/host.c',
  'runtime/interrupt.c',
  'runtime/extensions.c',
  'runtime/foresight.c',
  'runtime/isa.c',
  'runtime/kept.c',
  'runtime/map.c',
  'runtime/memory.c',
  'runtime/pages.c',
  'runtime/threads.c',
  'runtime/walk.c',
  'runtime/watches.c',
)

core = static_library(
  'core',
  [sources, machine_sources, program_sources, special_sources, generated_header],
  c_args: c_args + built_sets,
  link_with: kernels,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)

bridge_sources = files(
  'python/arguments.c',
  'python/blocks.c',
  'python/call_keys.c',
  'python/buffer.c',
  'python/calls.c',
  'python/compiling.c',
  'python/deletion.c',
  'python/dispatch.c',
  'python/dlpack.c',
  'python/errors.c',
  'python/fingerprint.c',
  'python/frames.c',
  'python/hooks.c',
  'python/keys.c',
  'python/modes.c',
  'python/module.c',
  'python/nested.c',
  'python/objects/base.c',
  'python/objects/handle.c',
  'python/objects/saved.c',
  'python/objects/subclasses.c',
  'python/placeholders.c',
  'python/profiling.c',
  'python/routines.c',
  'python/scope.c',
  'python/shortcuts.c',
  'python/steps.c',
  'python/temporaries.c',
  'python/thread_checks.c',
  'python/tracking.c',
  'python/writes.c',
)

if get_option('module')
  python.extension_module(
    '_core',
    [bridge_sources, generated],
    c_args: c_args + ['-D_CFFI_NO_LIMITED_API'],
    link_whole: core,
    dependencies: system_libraries,
    install: true,
    subdir: 'arrayx',
  )
endif
