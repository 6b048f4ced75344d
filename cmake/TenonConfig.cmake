# The targets find their files from their own folder, which a link such as /lib to /usr/lib hides.
file(REAL_PATH "${CMAKE_CURRENT_LIST_DIR}" tenon_folder)
include("${tenon_folder}/TenonTargets.cmake")
unset(tenon_folder)
