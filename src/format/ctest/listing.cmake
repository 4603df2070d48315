# rlit has ctest list this file, which leads on to the real build tree.
#
# `ctest --show-only=json-v1` alone would lose facts that decide verdicts. It omits a test that has no command in the
# chosen configuration, the command of a test whose program is not built yet, and several properties. So the two
# commands below are wrapped, to put those facts where ctest does list them. Listing from outside the tree also keeps
# ctest from running CTestCustom.cmake's commands and from overwriting its own logs.

if(CMAKE_VERSION VERSION_LESS 3.20)
  message(FATAL_ERROR "rlit needs ctest 3.20 or later, and this is ${CMAKE_VERSION}")
endif()

cmake_policy(PUSH)
cmake_policy(VERSION 3.20)

# Arguments are passed on as "${ARGV1}" "${ARGV2}" and so on, because ${ARGN} would split some and drop empty ones.

# Puts a program that exists before the command, so that ctest lists the command as it was written.
function(add_test name program)
  set(call [[_add_test("${name}" "$ENV{RLIT_LISTING_CTEST}"]])
  math(EXPR last "${ARGC} - 1")
  foreach(index RANGE 1 ${last})
    string(APPEND call " \"\${ARGV${index}}\"")
  endforeach()
  cmake_language(EVAL CODE "${call})")
endfunction()

# Repeats each property that some version of ctest does not list, as a measurement named rlit:PROPERTY.
function(set_tests_properties name)
  set(names "")
  set(properties "")
  set(repeated "")
  set(expected name)
  math(EXPR last "${ARGC} - 1")
  foreach(index RANGE ${last})
    set(word " \"\${ARGV${index}}\"")
    if(expected STREQUAL "name")
      string(APPEND names "${word}")
      if(ARGV${index} STREQUAL "PROPERTIES")
        set(expected key)
      endif()
    elseif(expected STREQUAL "key")
      string(APPEND properties "${word}")
      set(key "${ARGV${index}}")
      set(expected value)
    else()
      string(APPEND properties "${word}")
      if(key MATCHES "^(TIMEOUT|TIMEOUT_SIGNAL_[A-Z_]+|GENERATED_RESOURCE_SPEC_FILE|RESOURCE_ERROR_ACTION)$")
        string(APPEND repeated " MEASUREMENT \"rlit:${key}=\${ARGV${index}}\"")
      endif()
      set(expected key)
    endif()
  endforeach()
  cmake_language(EVAL CODE "_set_tests_properties(${names}${repeated}${properties})")
endfunction()

function(rlit_save_variables)
  foreach(name IN LISTS ARGN)
    file(WRITE "$ENV{RLIT_LISTING_OUT}/${name}" "${${name}}")
  endforeach()
endfunction()

# The tree's files can change the environment of all its tests, with set(ENV{...}).
function(rlit_save_environment name)
  execute_process(COMMAND "$ENV{RLIT_LISTING_CMAKE}" -E environment
                  OUTPUT_FILE "$ENV{RLIT_LISTING_OUT}/${name}")
endfunction()

cmake_policy(POP)

# A function, so that the tree's own files do not see the variables that are set here.
function(rlit_read_customization tree)
  if(EXISTS "${tree}/CTestCustom.cmake")
    include("${tree}/CTestCustom.cmake")
  elseif(EXISTS "${tree}/CTestCustom.ctest")
    file(GLOB_RECURSE rlit_files "${tree}/CTestCustom.ctest")
    foreach(rlit_file IN LISTS rlit_files)
      include("${rlit_file}")
    endforeach()
  endif()
  rlit_save_variables(CTEST_CUSTOM_TESTS_IGNORE CTEST_CUSTOM_PRE_TEST CTEST_CUSTOM_POST_TEST)
endfunction()

rlit_save_environment(ENVIRONMENT_BEFORE)
rlit_read_customization("$ENV{RLIT_LISTING_TREE}")
subdirs("$ENV{RLIT_LISTING_TREE}")
rlit_save_environment(ENVIRONMENT_AFTER)
rlit_save_variables(CMAKE_VERSION CTEST_RESOURCE_SPEC_FILE)
# ctest would look for the file from the wrong folder.
unset(CTEST_RESOURCE_SPEC_FILE)
