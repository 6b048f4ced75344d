add_library(tenon-testing STATIC support/testing.c)
target_include_directories(tenon-testing PUBLIC support)
target_link_libraries(tenon-testing PUBLIC tenon PkgConfig::cmocka Threads::Threads m)
target_compile_definitions(tenon-testing PUBLIC
  TEST_MODULES="${PROJECT_BINARY_DIR}/tests" HAS_OPENCL=$<BOOL:${OpenCL_FOUND}>)

foreach(name attention batches chains codes dlpack errors fallback fft formats graphs indices memory plugins precision server)
  tenon_add_test(${name} test_${name}.c)
endforeach()
tenon_add_test(threads test_threads.c ../src/host/cpu_count.c)
target_include_directories(test-threads PRIVATE ../src)

add_test(NAME server-long COMMAND ${CMAKE_COMMAND} -E env TENON_SLOW=1 $<TARGET_FILE:test-server>
         CONFIGURATIONS slow)

# For tests that fail allocations. Its allocator runs before a sanitizer is ready.
add_library(tenon-failing OBJECT support/allocations.c support/failing.c)
set_source_files_properties(support/allocations.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
target_link_libraries(tenon-failing PUBLIC tenon-testing INTERFACE -rdynamic)
if(OpenCL_FOUND)
  target_sources(tenon-failing PRIVATE support/idle_driver.c)
  target_include_directories(tenon-failing SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})
  target_compile_definitions(tenon-failing PRIVATE CL_TARGET_OPENCL_VERSION=120)
endif()
tenon_add_test(allocations test_allocations.c LINK tenon-failing tenon-sweeps)
target_compile_definitions(test-allocations PRIVATE GRIDS="${PROJECT_SOURCE_DIR}/sweeps/grids")

# The plug-in sees only the frozen copy of the ABI's first version.
foreach(kind frozen other_version other_symbol)
  tenon_add_test_module(tenon-${kind} support/plugin.c)
  string(TOUPPER ${kind} define)
  target_compile_definitions(tenon-${kind} PRIVATE ${define})
endforeach()

tenon_add_test_module(tenon-device support/device.c)
target_link_libraries(tenon-device PRIVATE tenon-headers m)

# Needs about 5 GB of memory, so it runs only with: tools/test -C slow -R huge
add_executable(test-huge test_huge.c)
set_target_properties(test-huge PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(test-huge PRIVATE tenon-testing)
add_test(NAME huge COMMAND test-huge CONFIGURATIONS slow)
