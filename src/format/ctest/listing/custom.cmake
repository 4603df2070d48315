# Reads a tree's CTestCustom file. rlit runs this in the tree, which is where the file's relative paths start.

include("${CMAKE_CURRENT_LIST_DIR}/common.cmake")

# ctest gives these no value.
foreach(rlit_name SOURCE BINARY CURRENT_SOURCE CURRENT_BINARY)
  set(CMAKE_${rlit_name}_DIR "")
endforeach()

rlit_save_environment(ENVIRONMENT_BEFORE)
if(EXISTS "$ENV{RLIT_LISTING_TREE}/CTestCustom.cmake")
  include("$ENV{RLIT_LISTING_TREE}/CTestCustom.cmake")
else()
  file(GLOB_RECURSE rlit_files CTestCustom.ctest)
  foreach(rlit_file IN LISTS rlit_files)
    include("${rlit_file}")
  endforeach()
endif()
rlit_save_environment(ENVIRONMENT_AFTER)
rlit_save_variables(CTEST_CUSTOM_TESTS_IGNORE CTEST_CUSTOM_PRE_TEST CTEST_CUSTOM_POST_TEST
  CTEST_CUSTOM_MAXIMUM_PASSED_TEST_OUTPUT_SIZE CTEST_CUSTOM_MAXIMUM_FAILED_TEST_OUTPUT_SIZE
  CTEST_CUSTOM_TEST_OUTPUT_TRUNCATION)
