# What find_package(Tenon) and pkg-config read. Both hold only relative paths, so an installed tree
# can be moved. Tenon::tenon is for embedders, and Tenon::headers for backends.
include(CMakePackageConfigHelpers)
write_basic_package_version_file(TenonConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT Tenon NAMESPACE Tenon:: FILE TenonConfig.cmake DESTINATION lib/cmake/Tenon)
install(FILES ${PROJECT_BINARY_DIR}/TenonConfigVersion.cmake DESTINATION lib/cmake/Tenon)

configure_file(cmake/tenon.pc.in tenon.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tenon.pc DESTINATION lib/pkgconfig)
install(DIRECTORY backends/template DESTINATION share/tenon PATTERN tests EXCLUDE)
