# The manual's examples are compiled and run with the tests.
if(TENON_TESTS)
  add_executable(example-layer layer.c)
  set_target_properties(example-layer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(example-layer PRIVATE tenon)
  tenon_register_test(example-layer example-layer)
  set_property(TEST example-layer PROPERTY PASS_REGULAR_EXPRESSION "^y = 4.5 0\n$")

  if(TARGET tenon-onnx)
    add_executable(example-classify classify.c)
    set_target_properties(example-classify PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    target_link_libraries(example-classify PRIVATE tenon-onnx)
  endif()

  tenon_add_test_module(microkernel microkernel.c)
  set_target_properties(microkernel PROPERTIES C_VISIBILITY_PRESET default)
endif()
