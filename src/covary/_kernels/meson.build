py.install_sources('__init__.py', 'cpus.py', 'cpu.pyi', 'kernels.pyi', subdir: 'covary/_kernels')

checked = get_option('bounds_checks').to_string('True', 'False')
cython_args = [
  '-I', meson.current_source_dir(),
  '-X', 'boundscheck=' + checked, '-X', 'initializedcheck=' + checked,
  '-X', 'wraparound=False', '-X', 'cdivision=True', '-X', 'auto_pickle=False',
  '-X', 'binding=False', '-X', 'freethreading_compatible=True',
]

# The double-double sums need every rounding as written, so the kernels ask for FMA by name.
clang_cl = cc.get_id() == 'clang-cl' ? '/clang:' : ''
c_args = cc.get_supported_arguments(
  clang_cl + '-ffp-contract=off', clang_cl + '-fno-math-errno', clang_cl + '-fno-strict-aliasing',
)
# GCC's extra copy of a tile for unit strides makes both copies spill their sums.
c_args += cc.get_supported_arguments('-fno-version-loops-for-strides')
c_args += cc.get_id() == 'msvc' ? ['/experimental:c11atomics'] : []
c_args += '-DCOVARY_SLABS=' + get_option('bounds_checks').to_string('0', '4')
c_args += '-DCOVARY_VERSION="@0@"'.format(meson.project_version())
if cc.get_id() != 'msvc'
  # Tiles and merges stay in registers only if they are inlined with their constant arguments.
  c_args += '-DCYTHON_INLINE=inline __attribute__((always_inline))'
endif

vectors = not get_option('one_lane') and cc.compiles(
  '''typedef float pair __attribute__((vector_size(8)));
  pair same(pair v) { return __builtin_convertvector(v, pair); }''',
  name: 'vector extensions',
)
if not vectors
  c_args += '-DCOVARY_ONE_LANE'
endif

# MinGW's GCC spills AVX registers to stack slots that it has not aligned.
mingw = host_machine.system() == 'windows' and cc.get_id() == 'gcc'
levels = {'baseline': []}
if vectors and host_machine.cpu_family() == 'x86_64' and not mingw
  # The features that cpu.h looks for: x86-64-v3 and v4, names that GCC before 11 lacks.
  avx2 = ['-mavx2', '-mfma', '-mf16c', '-mbmi', '-mbmi2', '-mlzcnt', '-mmovbe']
  avx512 = avx2 + ['-mavx512f', '-mavx512dq', '-mavx512cd', '-mavx512bw', '-mavx512vl']
  levels += {'avx2': avx2, 'avx512': avx512 + [clang_cl + '-mprefer-vector-width=512']}
endif

if py.get_variable('Py_GIL_DISABLED', 0) == 1 and get_option('python.allow_limited_api')
  error('Free-threaded Python takes no abi3 module.',
        'Give pip the option -Csetup-args=-Dpython.allow_limited_api=false')
endif
shared = {
  'dependencies': [cc.find_library('m', required: false), dependency('numpy')],
  'limited_api': '3.14',
  'subdir': 'covary/_kernels',
  'install': true,
}

py.extension_module('cpu', 'cpu.pyx', cython_args: cython_args, kwargs: shared)
foreach name, flags : levels
  if name in get_option('instruction_sets')
    py.extension_module(
      name, 'kernels.pyx',
      cython_args: cython_args + ['--module-name', 'covary._kernels.' + name],
      c_args: c_args + flags,
      kwargs: shared,
    )
  endif
endforeach
