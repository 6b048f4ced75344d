foreach(name runner report)
  add_executable(sweep-${name} sweep_${name}.c)
  target_link_libraries(sweep-${name} PRIVATE tenon-sweeps)
  install(TARGETS sweep-${name} RUNTIME DESTINATION bin)
endforeach()

if(TENON_BENCH)
  add_subdirectory(bench)
endif()
