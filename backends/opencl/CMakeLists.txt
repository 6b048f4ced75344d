file(GLOB sources CONFIGURE_DEPENDS *.c ../common/fft_*.c)
tenon_add_backend(opencl ${sources})
target_include_directories(tenon-opencl SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
target_compile_definitions(tenon-opencl PRIVATE CL_TARGET_OPENCL_VERSION=120)
target_link_libraries(tenon-opencl PRIVATE tenon-manifest-in-plugin OpenCL::OpenCL
                      Threads::Threads ${CMAKE_DL_LIBS})
# Drivers keep threads and exit handlers, so neither they nor their loader may be unloaded.
target_link_options(tenon-opencl PRIVATE LINKER:-z,nodelete)

if(TENON_TESTS)
  add_subdirectory(tests)
  tenon_add_script_test(opencl-user-kernels tests/test_user_kernels.py)
endif()
