# Runs rlit suites from a build target and from CTest. Needs CMake 3.16.
#
#   add_rlit_testsuite(<target> <comment> <path>...
#                      [TOOLS <executable target>...]
#                      [DEPENDS <target>...]
#                      [PARAMS <name>=<value>...]
#                      [ARGS <argument>...]
#                      [EXCLUDE_FROM_CHECK_ALL])
#
# The arguments are those of LLVM's add_lit_testsuite, plus TOOLS: programs that are built first
# and put on the tests' PATH. PARAMS and ARGS may hold generator expressions.
#
# A path that holds a lit.cfg.toml gets a site config in the build tree, so that the tests write
# there. Any other path is passed on as it is. The suite becomes a CTest test named <target>, with
# the label rlit, and a part of the target check-all if the project has already defined one.

include_guard(GLOBAL)

find_program(RLIT_EXECUTABLE rlit DOC "The rlit test driver")
set(RLIT_ARGS "-sv" CACHE STRING "Arguments for every rlit suite")

function(add_rlit_testsuite target comment)
  cmake_parse_arguments(PARSE_ARGV 2 arg "EXCLUDE_FROM_CHECK_ALL" "" "TOOLS;DEPENDS;PARAMS;ARGS")
  if(NOT arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "add_rlit_testsuite(${target}) needs a comment and then a path")
  endif()

  set(command "${RLIT_EXECUTABLE}")
  if(NOT RLIT_EXECUTABLE)
    # The project still builds for those who do not run its tests.
    message(WARNING "rlit was not found, and ${target} needs it: set RLIT_EXECUTABLE")
    set(command rlit)
  endif()
  separate_arguments(common NATIVE_COMMAND "${RLIT_ARGS}")
  list(APPEND command ${common} ${arg_ARGS})
  foreach(tool IN LISTS arg_TOOLS)
    list(APPEND command "--path=$<TARGET_FILE_DIR:${tool}>")
  endforeach()
  foreach(param IN LISTS arg_PARAMS)
    list(APPEND command "--param=${param}")
  endforeach()

  set(count 0)
  foreach(path IN LISTS arg_UNPARSED_ARGUMENTS)
    get_filename_component(path "${path}" ABSOLUTE)
    if(EXISTS "${path}/lit.cfg.toml" AND NOT EXISTS "${path}/lit.site.cfg.toml")
      math(EXPR count "${count} + 1")
      # As a TOML string, in which rlit would also expand ${...}.
      string(REGEX REPLACE "([\\\"])" "\\\\\\1" base "${path}/lit.cfg.toml")
      string(REPLACE "\${" "$\${" base "${base}")
      set(path "${CMAKE_CURRENT_BINARY_DIR}/${target}.${count}")
      file(WRITE "${path}/lit.site.cfg.toml" "extends = \"${base}\"\nexec-root = \".\"\n")
    endif()
    list(APPEND command "${path}")
  endforeach()

  add_custom_target(${target} COMMAND ${command} COMMENT "${comment}" USES_TERMINAL VERBATIM)
  if(arg_TOOLS OR arg_DEPENDS)
    add_dependencies(${target} ${arg_TOOLS} ${arg_DEPENDS})
  endif()
  if(TARGET check-all AND NOT target STREQUAL "check-all" AND NOT arg_EXCLUDE_FROM_CHECK_ALL)
    add_dependencies(check-all ${target})
  endif()

  add_test(NAME ${target} COMMAND ${command})
  # rlit uses every core by itself.
  set_tests_properties(${target} PROPERTIES LABELS rlit RUN_SERIAL TRUE)
endfunction()
