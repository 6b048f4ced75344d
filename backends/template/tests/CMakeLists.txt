tenon_add_script_test(installed test_installed.py)

# The test builds the template on its own. This holds it to the project's warnings and lint too.
add_library(template-checked OBJECT ../template.c)
target_link_libraries(template-checked PRIVATE tenon-headers)
