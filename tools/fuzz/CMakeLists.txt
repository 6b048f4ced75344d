# add_fuzzer(NAME LIBRARY SAMPLES...) builds fuzz-NAME. Without libFuzzer it only replays files, and
# as a test it replays the samples.
function(add_fuzzer name library)
  add_executable(fuzz-${name} ${name}.c)
  set_target_properties(fuzz-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(fuzz-${name} PRIVATE tenon ${library})
  if(TENON_SANITIZE MATCHES fuzzer)
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(fuzz-${name} PRIVATE replay.c)
    file(GLOB samples CONFIGURE_DEPENDS ${ARGN})
    tenon_register_test(fuzz-${name} fuzz-${name} ${samples})
  endif()
endfunction()

add_fuzzer(grid tenon-sweeps ${PROJECT_SOURCE_DIR}/sweeps/grids/*.json)
add_fuzzer(case_id tenon-sweeps samples/*.id)
add_fuzzer(manifest tenon-manifest ${PROJECT_SOURCE_DIR}/backends/extern/*/*.json
           ${PROJECT_SOURCE_DIR}/docs/examples/*.json)
add_fuzzer(npy tenon-sweeps samples/*.npy)
if(TARGET tenon-onnx AND ONNX_TEST_DATA)
  add_fuzzer(onnx tenon-sweeps ${ONNX_TEST_DATA}/simple/*/model.onnx)
endif()
