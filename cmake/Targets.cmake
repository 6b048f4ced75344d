# tenon_add_backend(NAME SOURCES...) builds libtenon-NAME.so, which does not link libtenon.
function(tenon_add_backend name)
  add_library(tenon-${name} MODULE ${ARGN})
  target_include_directories(tenon-${name} PRIVATE . ..)
  target_link_libraries(tenon-${name} PRIVATE tenon-headers m)
  install(TARGETS tenon-${name} LIBRARY DESTINATION lib)
  # A parent project that links libtenon gets the backends beside it.
  if(NOT PROJECT_IS_TOP_LEVEL)
    add_dependencies(tenon tenon-${name})
  endif()
endfunction()

# tenon_add_test(NAME SOURCES... [LINK LIBRARIES...]) builds and registers a cmocka program.
function(tenon_add_test name)
  if(NOT TENON_TESTS)
    return()
  endif()
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_executable(test-${name} ${ARG_UNPARSED_ARGUMENTS})
  set_target_properties(test-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(test-${name} PRIVATE tenon-testing ${ARG_LINK})
  tenon_register_test(${name} test-${name})
endfunction()

# tenon_register_test(NAME COMMAND...) runs a command as a test.
function(tenon_register_test name)
  if(NOT TENON_TESTS)
    return()
  endif()
  add_test(NAME ${name} COMMAND ${ARGN})
  # PoCL would otherwise build each kernel twice, which is most of the tests' time.
  set_property(TEST ${name} PROPERTY ENVIRONMENT
    TENON_BUILD=${PROJECT_BINARY_DIR} POCL_WORK_GROUP_SPECIALIZATION=0
    LSAN_OPTIONS=suppressions=${PROJECT_SOURCE_DIR}/cmake/leaks.supp:print_suppressions=0)
endfunction()

# tenon_add_script_test(NAME FILE) runs a pytest file.
function(tenon_add_script_test name file)
  tenon_register_test(${name} ${TENON_PYTHON} -B -m pytest -q -p no:cacheprovider
                      ${CMAKE_CURRENT_SOURCE_DIR}/${file})
endfunction()

# tenon_add_test_module(NAME SOURCES...) builds a shared object for tests to load.
function(tenon_add_test_module name)
  add_library(${name} MODULE ${ARGN})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endfunction()
