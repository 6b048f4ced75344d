tenon_add_test(opencl-signals test_signals.c)
tenon_add_test(opencl-sharing test_sharing.c LINK OpenCL::OpenCL)
target_compile_definitions(test-opencl-sharing PRIVATE CL_TARGET_OPENCL_VERSION=120)
tenon_add_script_test(opencl-host test_opencl_host.py)

# Stands in for NVIDIA's driver, on a machine that lacks its ICD file.
tenon_add_test_module(nvidia-opencl absent_driver.c)
set_target_properties(nvidia-opencl PROPERTIES SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/driver)
