project(
  'covary', 'c', 'cython',
  version: '0.1.0',
  license: 'BSD-3-Clause',
  meson_version: '>=1.13',
  default_options: ['c_std=c11', 'buildtype=release'],
)

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')

install_subdir(
  'src/covary',
  install_dir: py.get_install_dir(),
  exclude_directories: ['_kernels', '__pycache__', 'plot/__pycache__', 'sklearn/__pycache__'],
)
subdir('src/covary/_kernels')
