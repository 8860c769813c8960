# cmake -B build -DCMAKE_C_COMPILER=clang-22 && cmake --build build && build/main
cmake_minimum_required(VERSION 3.25)
project(spring C)
find_package(Enzyme REQUIRED)

add_library(chain SHARED chain.c)
target_link_libraries(chain PRIVATE m)

add_executable(main main.c)
target_link_libraries(main PRIVATE chain Enzyme::Enzyme)
