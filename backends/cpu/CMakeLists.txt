file(GLOB drivers CONFIGURE_DEPENDS *.c ../common/*.c)
file(GLOB kernels CONFIGURE_DEPENDS kernels/*.c)
file(GLOB avx2_kernels CONFIGURE_DEPENDS kernels/avx2/*.c)
tenon_add_backend(cpu ${drivers})

# Compiles SOURCES once more, for one instruction set.
function(add_instruction_set isa sources)
  add_library(cpu-${isa} OBJECT ${sources})
  target_compile_definitions(cpu-${isa} PRIVATE ISA=${isa})
  target_compile_options(cpu-${isa} PRIVATE ${ARGN} -Wno-psabi)
  # Kernels are specialised by inlining. Unoptimized, every copy keeps all its branches, and one
  # file takes minutes. Debug information for their variables doubles the time.
  target_compile_options(cpu-${isa} PRIVATE $<$<CONFIG:Debug>:-O3> $<$<CONFIG:Debug,RelWithDebInfo>:-g1>)
  target_include_directories(cpu-${isa} PRIVATE . ..)
  target_include_directories(cpu-${isa} SYSTEM PRIVATE ${FP16_INCLUDE_DIR})
  target_link_libraries(cpu-${isa} PRIVATE tenon-headers)
  target_link_libraries(tenon-cpu PRIVATE cpu-${isa})
endfunction()

add_instruction_set(generic "${kernels}")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  add_instruction_set(avx2 "${kernels};${avx2_kernels}" ${avx2})
  add_instruction_set(avx512 "${kernels}" ${avx512})
  add_instruction_set(avx2_vnni kernels/gemm_tile.c ${avx2} -mavxvnni)
  add_instruction_set(avx512_vnni kernels/gemm_tile.c ${avx512} -mavx512vnni)
  add_instruction_set(avx512_bf16 kernels/gemm_tile.c ${avx512} -mavx512bf16)
endif()

if(TENON_TESTS)
  add_subdirectory(tests)
endif()
