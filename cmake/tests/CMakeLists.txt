# Other programs cannot load libraries that were built with sanitizers.
if(NOT TENON_SANITIZE)
  tenon_add_script_test(package test_package.py)
  # Builds all of Tenon once more.
  add_test(NAME package-fetched CONFIGURATIONS slow
           COMMAND ${TENON_PYTHON} -B -m pytest -q -p no:cacheprovider -k fetched
                   ${CMAKE_CURRENT_SOURCE_DIR}/test_package.py)
  set_property(TEST package-fetched PROPERTY ENVIRONMENT TENON_SLOW=1)
endif()
