tenon_add_test(cpu-choices test_choices.c)
tenon_add_script_test(cpu-products test_products.py)
add_test(NAME cpu-products-long CONFIGURATIONS slow
         COMMAND ${CMAKE_COMMAND} -E env TENON_SLOW=1 ${CMAKE_CTEST_COMMAND} -R ^cpu-products$ --output-on-failure)
