# A backend is built on its own, against an installed Tenon: cmake -B build -DCMAKE_PREFIX_PATH=DIR
cmake_minimum_required(VERSION 4.4)
project(TenonTemplate LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

find_package(Tenon 0.1 REQUIRED)

# libtenon-NAME.so is the backend NAME.
add_library(tenon-template MODULE template.c)
set_target_properties(tenon-template PROPERTIES C_STANDARD 23 C_VISIBILITY_PRESET hidden)
target_link_libraries(tenon-template PRIVATE Tenon::headers)
