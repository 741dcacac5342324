cmake_minimum_required(VERSION 3.16)
project(consumer C CXX)
find_package(em 0.1 REQUIRED)

add_executable(shared_c consumer.c)
target_link_libraries(shared_c em::em)

configure_file(consumer.c consumer.cpp COPYONLY)
add_executable(static_cpp consumer.cpp)
target_link_libraries(static_cpp em::em-static)

if(TARGET em::em-llvm AND TARGET em::em-jemalloc)
    add_executable(optional_static optional.c)
    target_link_libraries(optional_static em::em-llvm-static em::em-jemalloc-static)
endif()
