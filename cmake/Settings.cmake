# Compiler flags, and a build tree that has the layout of an installed one.
set(CMAKE_C_STANDARD 11)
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

add_compile_definitions(_GNU_SOURCE)
# Sizes are int64_t and checked to be positive, so their conversion to size_t is left implicit.
# Callbacks have fixed signatures, and designated initialisers leave members zero on purpose.
add_compile_options(
  -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wcast-qual -Wvla -Wformat=2
  -Wstrict-prototypes -Wmissing-prototypes
  -Wno-sign-conversion -Wno-unused-parameter -Wno-missing-field-initializers
  -ffp-contract=off -fno-math-errno)
if(TENON_WERROR)
  add_compile_options(-Werror)
endif()
if(TENON_SANITIZE)
  add_compile_options(-fsanitize=${TENON_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TENON_SANITIZE})
else()
  add_link_options(LINKER:--no-undefined)
endif()
