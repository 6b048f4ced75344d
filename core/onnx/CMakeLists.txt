pkg_check_modules(ProtobufC IMPORTED_TARGET libprotobuf-c)
find_program(PROTOC_C protoc-c)
find_path(ONNX_PROTO_DIR onnx.proto PATH_SUFFIXES onnx)
if(NOT ProtobufC_FOUND OR NOT PROTOC_C OR NOT ONNX_PROTO_DIR)
  message(STATUS "Leaving out libtenon-onnx and tenon-run: they need protobuf-c, protoc-c and onnx.proto")
  return()
endif()

add_custom_command(OUTPUT onnx.pb-c.c onnx.pb-c.h
  COMMAND ${PROTOC_C} --c_out=. --proto_path=${ONNX_PROTO_DIR} onnx.proto
  DEPENDS ${ONNX_PROTO_DIR}/onnx.proto
  VERBATIM)
add_custom_target(onnx-header DEPENDS onnx.pb-c.h)
set_source_files_properties(onnx.pb-c.c PROPERTIES COMPILE_OPTIONS -w)

# The tests read ONNX's own tensor files with these objects.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
add_library(onnx-objects OBJECT ${sources} onnx.pb-c.c ${PROJECT_SOURCE_DIR}/reading/errors.c
                                ${PROJECT_SOURCE_DIR}/reading/pages.c)
add_dependencies(onnx-objects onnx-header)
target_include_directories(onnx-objects PUBLIC include src ${PROJECT_SOURCE_DIR})
target_include_directories(onnx-objects SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(onnx-objects PUBLIC tenon PkgConfig::ProtobufC m)

add_library(tenon-onnx SHARED)
set_target_properties(tenon-onnx PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0 EXPORT_NAME onnx)
target_include_directories(tenon-onnx PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(tenon-onnx PUBLIC tenon PRIVATE $<BUILD_LOCAL_INTERFACE:onnx-objects>)
add_library(Tenon::onnx ALIAS tenon-onnx)

install(TARGETS tenon-onnx EXPORT Tenon LIBRARY DESTINATION lib)
install(DIRECTORY include/tenon DESTINATION include)

if(TENON_TESTS)
  add_subdirectory(tests)
endif()
