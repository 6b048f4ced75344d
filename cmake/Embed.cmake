# cmake -DOUTPUT=FILE.c -DFILES=A;B -P Embed.cmake
# Writes each file as a NUL-terminated array: gemm.cl becomes source_gemm_cl.
set(text "")
foreach(path IN LISTS FILES)
  get_filename_component(name ${path} NAME)
  string(MAKE_C_IDENTIFIER ${name} name)
  file(READ ${path} bytes HEX)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes ${bytes})
  string(APPEND text "const char source_${name}[] = {${bytes}0};\n")
endforeach()
file(WRITE ${OUTPUT} "${text}")
