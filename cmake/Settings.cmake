# Compiler flags, and a build tree that has the layout of an installed one.
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_C_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "Tenon needs GCC 16, and ${CMAKE_C_COMPILER} is ${CMAKE_C_COMPILER_VERSION}. "
                      "Name a newer one with CC, in a new build folder.")
endif()
set(CMAKE_C_STANDARD 23)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
else()
  # The parent's settings must not make kernels slow or inexact, or rename plug-ins. All that this
  # file sets holds only in Tenon's folders.
  add_compile_options($<$<CONFIG:>:-O3> -fno-fast-math)
  set(CMAKE_DEBUG_POSTFIX "")
  set(CMAKE_UNITY_BUILD OFF)
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib")
# CMake would otherwise pad the build tree's search path with empty entries, which the loader reads
# as the working directory.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
# Without this, some linkers write a search path that LD_LIBRARY_PATH cannot override.
add_link_options(LINKER:--enable-new-dtags)

add_compile_definitions(_GNU_SOURCE)
# Sizes are int64_t and checked to be positive, so their conversion to size_t is left implicit.
# Callbacks have fixed signatures, and designated initialisers leave members zero on purpose.
add_compile_options(
  -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wcast-qual -Wvla -Wformat=2
  -Wstrict-prototypes -Wmissing-prototypes
  -Wno-sign-conversion -Wno-unused-parameter -Wno-missing-field-initializers
  -ffp-contract=off -fno-math-errno)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${TENON_WERROR})
if(TENON_SANITIZE)
  add_compile_options(-fsanitize=${TENON_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TENON_SANITIZE})
else()
  add_link_options(LINKER:--no-undefined)
endif()
