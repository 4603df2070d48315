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

# Escapes the calling function's argument number `index`, and sets `word` to the code that passes it on.
macro(rlit_take_argument)
  if(ARGV${index} MATCHES "${RLIT_NOT_ASCII}")
    rlit_escape(ARGV${index} "${ARGV${index}}")
  endif()
  set(word " \"\${ARGV${index}}\"")
endmacro()

# Sets `lead` to the code for the words that go before a test's command. The first is a program that exists, so ctest
# lists the command as it was written. The last two are the current folder and its escaped form, if it may need one.
macro(rlit_set_lead)
  set(folder "")
  set(escaped_folder "")
  # Only on Linux can a folder's name be other than Unicode.
  if(IS_SYMLINK /proc/self/cwd)
    file(READ_SYMLINK /proc/self/cwd folder)
  endif()
  if(folder MATCHES "${RLIT_NOT_ASCII}")
    rlit_escape(escaped_folder "${folder}")
  else()
    set(folder "")
  endif()
  set(lead [["$ENV{RLIT_LISTING_CMAKE}" -P "$ENV{RLIT_LISTING_OUT}/discover.cmake" -- rlit:command]])
  string(APPEND lead [[ "${folder}" "${escaped_folder}"]])
endmacro()

# Takes `word` as the next of a list of properties and their values. Each property that some version of ctest does not
# list is added to `repeated`, as a measurement named rlit:PROPERTY.
macro(rlit_take_property)
  string(APPEND properties "${word}")
  if(is_value)
    if(key MATCHES "^(TIMEOUT|TIMEOUT_SIGNAL_[A-Z_]+|GENERATED_RESOURCE_SPEC_FILE|RESOURCE_ERROR_ACTION)$")
      string(APPEND repeated " MEASUREMENT \"rlit:${key}=\${ARGV${index}}\"")
    endif()
    set(is_value FALSE)
  else()
    set(key "${ARGV${index}}")
    set(is_value TRUE)
  endif()
endmacro()

macro(rlit_begin_properties)
  set(properties "")
  set(repeated "")
  set(is_value FALSE)
endmacro()

function(add_test name program)
  rlit_set_lead()
  set(words "")
  math(EXPR last "${ARGC} - 1")
  foreach(index RANGE ${last})
    rlit_take_argument()
    string(APPEND words "${word}")
    if(index EQUAL 0)
      string(APPEND words " ${lead}")
    endif()
  endforeach()
  cmake_language(EVAL CODE "_add_test(${words})")
endfunction()

function(set_tests_properties name)
  rlit_begin_properties()
  set(names "")
  set(is_name TRUE)
  math(EXPR last "${ARGC} - 1")
  foreach(index RANGE ${last})
    rlit_take_argument()
    if(is_name)
      string(APPEND names "${word}")
      string(COMPARE NOTEQUAL "${ARGV${index}}" PROPERTIES is_name)
    else()
      rlit_take_property()
    endif()
  endforeach()
  cmake_language(EVAL CODE "_set_tests_properties(${names}${repeated}${properties})")
endfunction()

function(set_directory_properties first)
  set(words "")
  math(EXPR last "${ARGC} - 1")
  foreach(index RANGE ${last})
    rlit_take_argument()
    string(APPEND words "${word}")
  endforeach()
  cmake_language(EVAL CODE "_set_directory_properties(${words})")
endfunction()

# The lead runs discover.cmake here, which is given the program and its arguments once more, unescaped.
if(COMMAND discover_tests)
  function(discover_tests first)
    rlit_set_lead()
    rlit_begin_properties()
    foreach(variable section command unescaped_command discovery_args others)
      set(${variable} "")
    endforeach()
    math(EXPR last "${ARGC} - 1")
    foreach(index RANGE ${last})
      set(unescaped${index} "${ARGV${index}}")
      set(unescaped " \"\${unescaped${index}}\"")
      rlit_take_argument()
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
        rlit_take_property()
      else()
        string(APPEND others "${word}")
      endif()
    endforeach()
    cmake_language(EVAL CODE "_discover_tests(${others} COMMAND ${lead}${command}
      DISCOVERY_ARGS rlit:run${unescaped_command}${discovery_args} TEST_PROPERTIES${repeated}${properties})")
  endfunction()
endif()

cmake_policy(POP)

rlit_save_environment(ENVIRONMENT_BEFORE)
subdirs("$ENV{RLIT_LISTING_TREE}")
rlit_save_environment(ENVIRONMENT_AFTER)
rlit_save_variables(CMAKE_VERSION CTEST_RESOURCE_SPEC_FILE)
# ctest would look for the file from the wrong folder.
unset(CTEST_RESOURCE_SPEC_FILE)
