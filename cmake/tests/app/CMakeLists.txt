# Somebody else's project. It fetches Tenon from TENON_URL if that is set, and else finds it.
cmake_minimum_required(VERSION 4.4)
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

# The headers serve programs in older standards than Tenon's own.
foreach(language c cpp)
  add_executable(headers-${language} headers.${language})
  set_target_properties(headers-${language} PROPERTIES C_STANDARD 11 CXX_STANDARD 11)
  target_compile_options(headers-${language} PRIVATE -Wall -Wextra -Wpedantic -Werror)
  target_link_libraries(headers-${language} PRIVATE Tenon::onnx)
endforeach()

enable_testing()
install(TARGETS layer)
