add_executable(sweep-runner sweep_runner.c)
target_link_libraries(sweep-runner PRIVATE tenon-sweeps)
install(TARGETS sweep-runner RUNTIME DESTINATION bin)

if(TENON_BENCH)
  add_subdirectory(bench)
endif()
