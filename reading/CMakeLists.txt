# What the readers of grids and of manifests share. It reports through tenon_fail and
# tenon_error_message, which a program gets from libtenon and a plug-in from its host.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(tenon-reading STATIC ${sources})
target_include_directories(tenon-reading PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(tenon-reading PUBLIC tenon-headers PkgConfig::cJSON m)
