# The tests of the runner's processes and reports.

# In a folder of its own, so that a test can put it alone on the search path.
tenon_add_test_module(tenon-fragile tests/fragile_backend.c)
target_link_libraries(tenon-fragile PRIVATE tenon-headers)
set_target_properties(tenon-fragile PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/fragile)

foreach(name reports workers)
  tenon_add_script_test(sweep-${name} tests/test_${name}.py)
endforeach()
