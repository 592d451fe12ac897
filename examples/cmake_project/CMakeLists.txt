# An ordinary HIP project, with nothing of softwave in it:
#   eval "$(softwave env)"
#   cmake -S examples/cmake_project -B build && cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 3.21)
project(prefix_sum LANGUAGES CXX HIP)

add_library(prefix_sum prefix_sum.hip)
target_compile_features(prefix_sum PUBLIC cxx_std_17)

add_executable(test_prefix_sum test_prefix_sum.cpp)
target_link_libraries(test_prefix_sum PRIVATE prefix_sum)

enable_testing()
add_test(NAME prefix_sum COMMAND test_prefix_sum)
