add_library(tenon-testing STATIC support/testing.c)
target_include_directories(tenon-testing PUBLIC support)
target_link_libraries(tenon-testing PUBLIC tenon PkgConfig::cmocka Threads::Threads m)
target_compile_definitions(tenon-testing PUBLIC
  TEST_MODULES="${PROJECT_BINARY_DIR}/tests" HAS_OPENCL=$<BOOL:${OpenCL_FOUND}>)

foreach(name errors fft formats graphs memory plugins precision)
  tenon_add_test(${name} test_${name}.c)
endforeach()
tenon_add_test(threads test_threads.c ../src/host/cpu_count.c)
target_include_directories(test-threads PRIVATE ../src)

# The plug-in sees only the frozen copy of the ABI's first version.
foreach(kind frozen other_version other_symbol)
  tenon_add_test_module(tenon-${kind} support/plugin.c)
  string(TOUPPER ${kind} define)
  target_compile_definitions(tenon-${kind} PRIVATE ${define})
endforeach()

# Needs about 5 GB of memory, so it runs only with: tools/test -C slow -R huge
add_executable(test-huge test_huge.c)
set_target_properties(test-huge PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(test-huge PRIVATE tenon-testing)
add_test(NAME huge COMMAND test-huge CONFIGURATIONS slow)
