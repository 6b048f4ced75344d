file(GLOB sources CONFIGURE_DEPENDS *.c cases/*.c check/*.c grid/*.c report/*.c run/*.c)
file(GLOB page CONFIGURE_DEPENDS report/page/*)
add_custom_command(OUTPUT page.c
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=page.c "-DFILES=${page}" -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS ${page} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  VERBATIM)

add_library(tenon-sweeps STATIC ${sources} page.c)
target_include_directories(tenon-sweeps PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tenon-sweeps PUBLIC tenon-reading tenon PkgConfig::xxHash m)
if(TARGET tenon-onnx)
  file(GLOB model_sources CONFIGURE_DEPENDS model/*.c)
  target_sources(tenon-sweeps PRIVATE ${model_sources})
  target_compile_definitions(tenon-sweeps PRIVATE TENON_HAS_ONNX)
  target_link_libraries(tenon-sweeps PUBLIC tenon-onnx)
endif()

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/tenon)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/grids ${PROJECT_BINARY_DIR}/share/tenon/grids SYMBOLIC)
install(DIRECTORY grids DESTINATION share/tenon)

if(TENON_TESTS)
  add_subdirectory(tests)
  include(tests/runner.cmake)
endif()
