# rlit has ctest list this file, which leads on to the real build tree.
#
# `ctest --show-only=json-v1` alone would lose facts that decide verdicts. It omits a test that has no command in the
# chosen configuration, the command of a test whose program is not built yet, and several properties, and it garbles
# bytes that are not UTF-8. So the commands that describe tests are wrapped, to put those facts where ctest does list
# them. Listing from outside the tree also keeps ctest from running CTestCustom.cmake's commands and from overwriting
# its own logs.

include("$ENV{RLIT_LISTING_OUT}/common.cmake")

cmake_policy(PUSH)
cmake_policy(VERSION 3.20)

# Arguments are passed on as "${ARGV1}" "${ARGV2}" and so on, because ${ARGN} would split some and drop empty ones.

# Escapes the arguments of the calling function, whose last has the number `last`.
macro(rlit_escape_arguments)
  foreach(index RANGE ${last})
    rlit_escape(ARGV${index} "${ARGV${index}}")
  endforeach()
endmacro()

# The code for the words that go before a test's command. The first is a program that exists, so ctest lists the command
# as it was written. The last two are the current folder, and its escaped form if it may need one.
set(RLIT_LEAD [["$ENV{RLIT_LISTING_CMAKE}" -P "$ENV{RLIT_LISTING_OUT}/discover.cmake" -- rlit:command]])
string(APPEND RLIT_LEAD [[ "${rlit_folder}" "${rlit_escaped_folder}"]])

macro(rlit_set_folder)
  # Only on Linux can a folder's name be other than Unicode. Wine shows /proc too, but its paths have drives.
  if(IS_SYMLINK /proc/self/cwd AND "$ENV{RLIT_LISTING_TREE}" MATCHES "^/")
    file(READ_SYMLINK /proc/self/cwd rlit_folder)
    if(rlit_folder MATCHES "${RLIT_NOT_ASCII}")
      rlit_escape(rlit_escaped_folder "${rlit_folder}")
    endif()
  endif()
endmacro()

set(RLIT_UNLISTED "TIMEOUT|TIMEOUT_SIGNAL_[A-Z_]+|GENERATED_RESOURCE_SPEC_FILE|RESOURCE_ERROR_ACTION")

# Takes the calling function's arguments from number `first` to `last` as properties and their values. Each that some
# version of ctest does not list is repeated, as a measurement named rlit:PROPERTY, at the end of the code `words`.
macro(rlit_repeat_unlisted first last)
  foreach(index RANGE ${first} ${last} 2)
    if(ARGV${index} MATCHES "^(${RLIT_UNLISTED})$" AND index LESS ${last})
      math(EXPR next "${index} + 1")
      string(APPEND words " MEASUREMENT \"rlit:${ARGV${index}}=\${ARGV${next}}\"")
    endif()
  endforeach()
endmacro()

function(add_test name program)
  math(EXPR last "${ARGC} - 1")
  if(ARGV MATCHES "${RLIT_NOT_ASCII}")
    rlit_escape_arguments()
  endif()
  rlit_set_folder()
  set(words "\"\${ARGV0}\" ${RLIT_LEAD}")
  foreach(index RANGE 1 ${last})
    string(APPEND words " \"\${ARGV${index}}\"")
  endforeach()
  cmake_language(EVAL CODE "_add_test(${words})")
endfunction()

function(set_tests_properties name)
  math(EXPR last "${ARGC} - 1")
  if(ARGV MATCHES "${RLIT_NOT_ASCII}")
    rlit_escape_arguments()
  endif()
  set(words "")
  set(is_name TRUE)
  foreach(index RANGE ${last})
    string(APPEND words " \"\${ARGV${index}}\"")
    if(is_name AND ARGV${index} STREQUAL "PROPERTIES" AND index LESS last)
      set(is_name FALSE)
      if(ARGV MATCHES "${RLIT_UNLISTED}")
        math(EXPR first "${index} + 1")
        rlit_repeat_unlisted(${first} ${last})
      endif()
    endif()
  endforeach()
  cmake_language(EVAL CODE "_set_tests_properties(${words})")
endfunction()

function(set_directory_properties first)
  math(EXPR last "${ARGC} - 1")
  rlit_escape_arguments()
  set(words "")
  foreach(index RANGE ${last})
    string(APPEND words " \"\${ARGV${index}}\"")
  endforeach()
  cmake_language(EVAL CODE "_set_directory_properties(${words})")
endfunction()

# The lead runs discover.cmake here, which is given the program and its arguments once more, unescaped.
if(COMMAND discover_tests)
  function(discover_tests first)
    rlit_set_folder()
    foreach(variable section command unescaped_command discovery_args others properties words)
      set(${variable} "")
    endforeach()
    math(EXPR last "${ARGC} - 1")
    foreach(index RANGE ${last})
      set(unescaped${index} "${ARGV${index}}")
      rlit_escape(ARGV${index} "${ARGV${index}}")
      set(unescaped " \"\${unescaped${index}}\"")
      set(word " \"\${ARGV${index}}\"")
      if(ARGV${index} MATCHES "^(COMMAND|DISCOVERY_ARGS|TEST_PROPERTIES)$")
        set(section "${ARGV${index}}")
      elseif(ARGV${index} MATCHES "^(DISCOVERY_MATCH|DISCOVERY_PROPERTIES|TEST_NAME|TEST_ARGS)$")
        set(section "${ARGV${index}}")
        string(APPEND others "${word}")
      elseif(section STREQUAL "COMMAND")
        string(APPEND command "${word}")
        string(APPEND unescaped_command "${unescaped}")
      elseif(section STREQUAL "DISCOVERY_ARGS")
        string(APPEND discovery_args "${unescaped}")
      elseif(section STREQUAL "DISCOVERY_PROPERTIES")
        string(APPEND others "${unescaped}")
      elseif(section STREQUAL "TEST_PROPERTIES")
        if(properties STREQUAL "")
          set(first_property ${index})
        endif()
        set(last_property ${index})
        string(APPEND properties "${word}")
      else()
        string(APPEND others "${word}")
      endif()
    endforeach()
    if(NOT properties STREQUAL "")
      rlit_repeat_unlisted(${first_property} ${last_property})
    endif()
    cmake_language(EVAL CODE "_discover_tests(${others} COMMAND ${RLIT_LEAD}${command}
      DISCOVERY_ARGS rlit:run${unescaped_command}${discovery_args} TEST_PROPERTIES${words}${properties})")
  endfunction()
endif()

cmake_policy(POP)

rlit_save_environment(ENVIRONMENT_BEFORE)
subdirs("$ENV{RLIT_LISTING_TREE}")
rlit_save_environment(ENVIRONMENT_AFTER)
string(TIMESTAMP RLIT_NOW "%Y-%m-%dT%H:%M:%S")
rlit_save_variables(CMAKE_VERSION CTEST_RESOURCE_SPEC_FILE RLIT_NOW)
# ctest would look for the file from the wrong folder.
unset(CTEST_RESOURCE_SPEC_FILE)
