cmake_minimum_required(VERSION 3.16)
project(blocks C)

add_executable(blocks blocks.c)

# In a project of your own, copy Rlit.cmake into it and name that folder here.
list(APPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_SOURCE_DIR}/../../cmake")
include(Rlit)

enable_testing()
add_custom_target(check-all)
add_rlit_testsuite(check-blocks "Running the tests of blocks" test
  TOOLS blocks
  PARAMS "cc=${CMAKE_C_COMPILER}"
  ARGS --min-run 2)
