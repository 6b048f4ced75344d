set(TENON_PEERS "" CACHE PATH "A prefix with oneDNN 3, OpenBLAS, MKL and PyTorch")

# Each peer is a module of its own, so that one which is missing on a machine costs only its column.
function(add_bench_module name sources)
  add_library(bench-${name} MODULE ${sources})
  set_target_properties(bench-${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/bench
                                                 INSTALL_RPATH "$ORIGIN/..")
  if(TENON_PEERS)
    set_property(TARGET bench-${name} APPEND PROPERTY INSTALL_RPATH ${TENON_PEERS}/lib)
  endif()
  target_link_libraries(bench-${name} PRIVATE tenon-sweeps ${ARGN})
  install(TARGETS bench-${name} LIBRARY DESTINATION lib/bench COMPONENT bench)
endfunction()

find_package(OpenMP REQUIRED)
add_bench_module(harness harness.c)
add_bench_module(limits limits.c OpenMP::OpenMP_C)

find_library(DNNL_LIBRARY dnnl PATHS ${TENON_PEERS}/lib NO_DEFAULT_PATH)
if(DNNL_LIBRARY)
  # It takes the OpenMP library that oneDNN brings.
  add_bench_module(onednn peer_onednn.c ${DNNL_LIBRARY} ${TENON_PEERS}/lib/libgomp.so.1)
  target_include_directories(bench-onednn SYSTEM PRIVATE ${TENON_PEERS}/include)
endif()

find_library(PEER_BLAS_LIBRARY openblas PATHS ${TENON_PEERS}/lib NO_DEFAULT_PATH)
if(PEER_BLAS_LIBRARY)
  add_bench_module(openblas peer_openblas.c ${PEER_BLAS_LIBRARY})
  target_include_directories(bench-openblas SYSTEM PRIVATE ${TENON_PEERS}/include)
endif()

find_path(FFTW_INCLUDE_DIR fftw3.h)
find_library(FFTW_OPENMP_LIBRARY fftw3f_omp)
if(FFTW_INCLUDE_DIR AND FFTW_OPENMP_LIBRARY)
  add_bench_module(fftw "peer_fft.c;fft_fftw.c" fftw3_omp fftw3f_omp fftw3 fftw3f)
endif()

find_library(MKL_LIBRARY mkl_rt PATHS ${TENON_PEERS}/lib NO_DEFAULT_PATH)
if(MKL_LIBRARY)
  add_bench_module(mkl "peer_fft.c;fft_mkl.c" ${MKL_LIBRARY})
endif()

# libtorch exports its copies of XNNPACK and FBGEMM.
find_library(TORCH_LIBRARY torch_cpu PATHS ${TENON_PEERS}/lib NO_DEFAULT_PATH)
if(TORCH_LIBRARY)
  enable_language(CXX)
  file(GLOB torch_headers ${TENON_PEERS}/lib/python3.??/site-packages/torch/include)
  add_bench_module(xnnpack peer_xnnpack.c ${TORCH_LIBRARY})
  add_bench_module(fbgemm peer_fbgemm.c bench-fbgemm-kernel ${TENON_PEERS}/lib/libgomp.so.1)
  target_compile_options(bench-fbgemm PRIVATE ${OpenMP_C_FLAGS})
  add_library(bench-fbgemm-kernel OBJECT fbgemm_kernel.cpp)
  # The project's warnings are for C.
  set_target_properties(bench-fbgemm-kernel PROPERTIES COMPILE_OPTIONS -O2 CXX_STANDARD 23
                                                       CXX_SCAN_FOR_MODULES OFF
                                                       POSITION_INDEPENDENT_CODE ON)
  target_link_libraries(bench-fbgemm-kernel PUBLIC ${TORCH_LIBRARY})
  target_include_directories(bench-fbgemm-kernel SYSTEM PRIVATE ${torch_headers})
  target_include_directories(bench-xnnpack SYSTEM PRIVATE ${torch_headers})
endif()

find_library(CLBLAST_LIBRARY clblast)
if(CLBLAST_LIBRARY AND OpenCL_FOUND)
  add_bench_module(clblast peer_clblast.c ${CLBLAST_LIBRARY} OpenCL::OpenCL)
  target_compile_definitions(bench-clblast PRIVATE CL_TARGET_OPENCL_VERSION=120)
endif()

find_path(VKFFT_INCLUDE_DIR vkFFT.h)
if(VKFFT_INCLUDE_DIR AND OpenCL_FOUND)
  add_bench_module(vkfft peer_vkfft.c OpenCL::OpenCL)
  # Its header is the whole library, which only writes kernels, and takes minutes to optimize.
  target_compile_options(bench-vkfft PRIVATE -O0)
  target_compile_definitions(bench-vkfft PRIVATE CL_TARGET_OPENCL_VERSION=120 VKFFT_BACKEND=3)
endif()

if(TARGET tenon-onnx)
  add_bench_module(model harness_model.c)
endif()
