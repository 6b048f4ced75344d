file(GLOB sources CONFIGURE_DEPENDS *.c)
tenon_add_backend(extern ${sources})
target_link_libraries(tenon-extern PRIVATE tenon-manifest-in-plugin PkgConfig::FFI ${CMAKE_DL_LIBS})
install(DIRECTORY manifests DESTINATION share/tenon)

if(TENON_TESTS)
  add_subdirectory(tests)
endif()
