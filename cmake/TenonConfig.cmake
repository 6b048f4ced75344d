# The targets find their files from their own folder, which a link such as /lib to /usr/lib hides.
get_filename_component(tenon_folder "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
include("${tenon_folder}/TenonTargets.cmake")
unset(tenon_folder)
