# FC=enzyme-fc cmake -B build && cmake --build build && build/main
cmake_minimum_required(VERSION 3.25)
project(heat Fortran)

add_library(rod rod.f90)
add_executable(main main.f90)
target_link_libraries(main PRIVATE rod)
