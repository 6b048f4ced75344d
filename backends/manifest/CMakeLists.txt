add_library(tenon-manifest STATIC arguments.c manifest.c node_scope.c)
target_include_directories(tenon-manifest PUBLIC ..)
target_link_libraries(tenon-manifest PUBLIC tenon-reading)

# What a plug-in links to read manifests. It exports none of it.
add_library(tenon-manifest-in-plugin STATIC host_errors.c)
target_link_libraries(tenon-manifest-in-plugin PUBLIC tenon-manifest)
target_link_options(tenon-manifest-in-plugin INTERFACE LINKER:--exclude-libs,ALL)
