# What find_package(Tenon) and pkg-config read. Both hold only relative paths, so an installed tree
# can be moved. Tenon::tenon and Tenon::onnx are for embedders, and Tenon::headers for backends.
include(CMakePackageConfigHelpers)
write_basic_package_version_file(TenonConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT Tenon NAMESPACE Tenon:: FILE TenonTargets.cmake DESTINATION lib/cmake/Tenon)
install(FILES cmake/TenonConfig.cmake ${PROJECT_BINARY_DIR}/TenonConfigVersion.cmake
        DESTINATION lib/cmake/Tenon)

foreach(library tenon tenon-onnx)
  if(TARGET ${library})
    configure_file(cmake/${library}.pc.in ${library}.pc @ONLY)
    install(FILES ${PROJECT_BINARY_DIR}/${library}.pc DESTINATION lib/pkgconfig)
  endif()
endforeach()
install(DIRECTORY backends/template DESTINATION share/tenon PATTERN tests EXCLUDE)
install(FILES README.md CHANGELOG.md DESTINATION share/doc/tenon)
install(DIRECTORY docs DESTINATION share/doc/tenon PATTERN CMakeLists.txt EXCLUDE)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The Tenon project" CACHE STRING "The maintainer that the .deb names")
  # Only what has no component: the benchmark links its peers.
  set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} Tenon Unspecified /)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libs)
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
      "The libraries with their headers, the backends, and the programs that run\nmodels and check kernels.")
  # Depends follows from the binaries. The other package has the header that tenon/dlpack.h includes.
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS libdlpack-dev)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "pocl-opencl-icd | opencl-icd")
  # CPack's own shlibs file comes with a warning for each plug-in.
  set(control ${PROJECT_BINARY_DIR}/debian)
  set(needs "0 tenon (>= ${PROJECT_VERSION})")
  file(WRITE ${control}/shlibs "libtenon ${needs}\nlibtenon-onnx ${needs}\n")
  file(WRITE ${control}/triggers "activate-noawait ldconfig\n")
  set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${control}/shlibs ${control}/triggers)
  include(CPack)
endif()
