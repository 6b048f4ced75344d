add_library(tenon-headers INTERFACE)
target_include_directories(tenon-headers INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
set_target_properties(tenon-headers PROPERTIES EXPORT_NAME headers)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
add_library(tenon SHARED ${sources})
set_target_properties(tenon PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
target_include_directories(tenon PRIVATE src)
target_include_directories(tenon SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
target_compile_definitions(tenon PRIVATE TENON_VERSION="${PROJECT_VERSION}")
target_link_libraries(tenon
  PUBLIC tenon-headers
  PRIVATE PkgConfig::xxHash Threads::Threads ${CMAKE_DL_LIBS} m)
add_library(Tenon::tenon ALIAS tenon)
add_library(Tenon::headers ALIAS tenon-headers)

install(TARGETS tenon tenon-headers EXPORT Tenon LIBRARY DESTINATION lib)
install(DIRECTORY include/tenon DESTINATION include)

if(TENON_TESTS)
  add_subdirectory(tests)
endif()
