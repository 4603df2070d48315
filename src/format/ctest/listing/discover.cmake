# Runs the program of a discover_tests() command, which follows the word rlit:run, and prints its output escaped.

cmake_policy(VERSION 3.20)
include("${CMAKE_CURRENT_LIST_DIR}/common.cmake")

set(command "")
set(has_begun FALSE)
math(EXPR last "${CMAKE_ARGC} - 1")
foreach(index RANGE ${last})
  if(has_begun)
    string(APPEND command " \"\${CMAKE_ARGV${index}}\"")
  elseif(CMAKE_ARGV${index} STREQUAL "rlit:run")
    set(has_begun TRUE)
  endif()
endforeach()
cmake_language(EVAL CODE "execute_process(COMMAND ${command} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)")

rlit_escape(output "${output}")
file(WRITE "$ENV{RLIT_LISTING_OUT}/DISCOVERED" "${output}")
execute_process(COMMAND "${CMAKE_COMMAND}" -E cat "$ENV{RLIT_LISTING_OUT}/DISCOVERED" COMMAND_ERROR_IS_FATAL ANY)
