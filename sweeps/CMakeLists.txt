file(GLOB sources CONFIGURE_DEPENDS *.c cases/*.c check/*.c grid/*.c report/*.c)
add_library(tenon-sweeps STATIC ${sources})
target_include_directories(tenon-sweeps PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tenon-sweeps PUBLIC tenon PkgConfig::cJSON PkgConfig::xxHash m)

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/tenon)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/grids ${PROJECT_BINARY_DIR}/share/tenon/grids SYMBOLIC)
install(DIRECTORY grids DESTINATION share/tenon)

if(TENON_TESTS)
  add_subdirectory(tests)
endif()
