# CC=enzyme-cc meson setup build && meson compile -C build && build/main
project('spring', 'c')

maths = meson.get_compiler('c').find_library('m')
chain = static_library('chain', 'chain.c', dependencies: maths)
executable('main', 'main.c', link_with: chain)
