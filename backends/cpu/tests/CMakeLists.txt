tenon_add_test(cpu-choices test_choices.c)
tenon_add_test(cpu-pacing test_pacing.c ../trials.c)
target_include_directories(test-cpu-pacing PRIVATE .. ../..)
tenon_add_script_test(cpu-products test_products.py)
add_test(NAME cpu-products-long CONFIGURATIONS slow
         COMMAND ${CMAKE_COMMAND} -E env TENON_SLOW=1 ${CMAKE_CTEST_COMMAND} -R ^cpu-products$ --output-on-failure)
