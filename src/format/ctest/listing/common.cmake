# What rlit's scripts share: escaping bytes, and saving variables for rlit to read.

if(CMAKE_VERSION VERSION_LESS 3.20)
  message(FATAL_ERROR "rlit needs ctest 3.20 or later, and this is ${CMAKE_VERSION}")
endif()

cmake_policy(PUSH)
cmake_policy(VERSION 3.20)

# Sets `name` to `text`, in which a decimal number between < and > stands for that byte.
function(rlit_set_bytes name text)
  while(text MATCHES "<([0-9]+)>")
    string(ASCII ${CMAKE_MATCH_1} byte)
    string(REPLACE "${CMAKE_MATCH_0}" "${byte}" text "${text}")
  endwhile()
  set(${name} "${text}" PARENT_SCOPE)
endfunction()

rlit_set_bytes(RLIT_NOT_ASCII "[<128>-<255>]")
rlit_set_bytes(RLIT_ESCAPED_NUL "<244><143><188><128>")
# A character of UTF-8 beyond ASCII. The last block of code points is left out, since the escapes are taken from it.
rlit_set_bytes(RLIT_CHARACTER "[<194>-<223>]_|<224>[<160>-<191>]_|[<225>-<236><238><239>]__|<237>[<128>-<159>]_|\
<240>[<144>-<191>]__|[<241>-<243>]___|<244>[<128>-<142>]__")
rlit_set_bytes(rlit_continuation "[<128>-<191>]")
string(REPLACE "_" "${rlit_continuation}" RLIT_CHARACTER "${RLIT_CHARACTER}")

# Sets `name` to `text`, with each byte that is not UTF-8 turned into the code point U+10FF00 plus that byte.
# ctest's JSON would garble such a byte, and the ones after it. bytes.rs turns the escapes back.
function(rlit_escape name text)
  string(REGEX REPLACE "${RLIT_CHARACTER}|${RLIT_NOT_ASCII}" "<rlit:\\0:rlit>" text "${text}")
  while(text MATCHES "<rlit:(.):rlit>")
    string(HEX "${CMAKE_MATCH_1}" digits)
    math(EXPR third "188 + 0x${digits} / 64")
    math(EXPR fourth "128 + 0x${digits} % 64")
    string(ASCII 244 143 ${third} ${fourth} escape)
    string(REPLACE "${CMAKE_MATCH_0}" "${escape}" text "${text}")
  endwhile()
  string(REGEX REPLACE "<rlit:|:rlit>" "" text "${text}")
  set(${name} "${text}" PARENT_SCOPE)
endfunction()

function(rlit_save_variables)
  foreach(name IN LISTS ARGN)
    rlit_escape(value "${${name}}")
    file(WRITE "$ENV{RLIT_LISTING_OUT}/${name}" "${value}")
  endforeach()
endfunction()

# Saves each NAME=VALUE with an escaped NUL after it. The tree's files can change them for all tests, with set(ENV{...}).
function(rlit_save_environment file)
  execute_process(COMMAND "$ENV{RLIT_LISTING_CMAKE}" -E environment OUTPUT_VARIABLE lines COMMAND_ERROR_IS_FATAL ANY)
  # A value may have several lines, so these are only the texts that could be names.
  string(REGEX MATCHALL "\n[^][\\;=\n]+" names "\n${lines}")
  string(REPLACE "\n" "" names "${names}")
  set(saved "")
  foreach(name IN LISTS names)
    if(DEFINED "ENV{${name}}")
      rlit_escape(variable "${name}=$ENV{${name}}")
      string(APPEND saved "${variable}${RLIT_ESCAPED_NUL}")
    endif()
  endforeach()
  file(WRITE "$ENV{RLIT_LISTING_OUT}/${file}" "${saved}")
endfunction()

cmake_policy(POP)
