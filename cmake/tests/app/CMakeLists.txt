# Somebody else's project. It fetches Tenon from TENON_URL if that is set, and else finds it.
cmake_minimum_required(VERSION 3.21)
project(App LANGUAGES C CXX)

if(TENON_URL)
  include(FetchContent)
  FetchContent_Declare(Tenon GIT_REPOSITORY ${TENON_URL} GIT_TAG ${TENON_TAG})
  FetchContent_MakeAvailable(Tenon)
else()
  find_package(Tenon 0.1 REQUIRED)
endif()

add_executable(layer ${EXAMPLES}/layer.c)
target_link_libraries(layer PRIVATE Tenon::tenon)

add_executable(classify ${EXAMPLES}/classify.c)
target_link_libraries(classify PRIVATE Tenon::onnx)

add_executable(headers headers.cpp)
target_compile_options(headers PRIVATE -std=c++11 -Wall -Wextra -Wpedantic -Werror)
target_link_libraries(headers PRIVATE Tenon::onnx)

enable_testing()
install(TARGETS layer)
