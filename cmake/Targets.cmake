# tenon_add_backend(NAME SOURCES...) builds libtenon-NAME.so, which does not link libtenon.
function(tenon_add_backend name)
  add_library(tenon-${name} MODULE ${ARGN})
  target_include_directories(tenon-${name} PRIVATE . ..)
  target_link_libraries(tenon-${name} PRIVATE tenon-headers m)
  install(TARGETS tenon-${name} LIBRARY DESTINATION lib)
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

# tenon_register_test(NAME COMMAND...) runs a command as a test, with caches in the build tree.
function(tenon_register_test name)
  if(NOT TENON_TESTS)
    return()
  endif()
  add_test(NAME ${name} COMMAND ${ARGN})
  set_property(TEST ${name} PROPERTY ENVIRONMENT
    XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/cache
    POCL_SIGFPE_HANDLER=0
    LSAN_OPTIONS=suppressions=${PROJECT_SOURCE_DIR}/cmake/leaks.supp:print_suppressions=0)
endfunction()
