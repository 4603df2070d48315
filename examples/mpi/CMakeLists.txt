# MPI tests with one card for each rank. Nothing here is particular to rlit.
#
#   cmake -S . -B build && cmake --build build && rlit -a build
cmake_minimum_required(VERSION 3.20)
project(ring C)
find_package(MPI REQUIRED)
enable_testing()

add_executable(ring ring.c)
target_link_libraries(ring MPI::MPI_C)

foreach(ranks 1 2 4)
  add_test(NAME ring_${ranks} COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks} $<TARGET_FILE:ring>)
  # Each rank takes a core, and has a resource group of its own.
  set_tests_properties(ring_${ranks} PROPERTIES PROCESSORS ${ranks} RESOURCE_GROUPS "${ranks},gpus:1" TIMEOUT 300)
endforeach()
