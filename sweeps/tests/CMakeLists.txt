foreach(name tenon-faulty tenon-faulty-device)
  tenon_add_test_module(${name} faulty/backend.c faulty/device.c faulty/fft.c faulty/operators.c)
  target_link_libraries(${name} PRIVATE tenon-headers Threads::Threads m)
  target_compile_definitions(${name} PRIVATE ON_DEVICE=$<STREQUAL:${name},tenon-faulty-device>)
endforeach()
foreach(name checking faults fft graphs grids runner)
  tenon_add_script_test(sweep-${name} test_${name}.py)
endforeach()

# add_sweep(NAME ARGUMENTS...) passes if nothing fails and nothing is unsupported or skipped.
function(add_sweep name)
  tenon_register_test(${name} sweep-runner ${ARGN})
  set_property(TEST ${name} PROPERTY FAIL_REGULAR_EXPRESSION ", [1-9][0-9]* skipped")
endfunction()

# The large grids are sampled, and more thinly under sanitizers.
set(sample 0.05)
set(share 1)
set(layouts 0.25)
if(TENON_SANITIZE)
  set(sample 0.01)
  set(share 0.05)
  set(layouts 0.03)
endif()
set(cpu --backend=cpu --option threads=3)
# The suite large-unaligned takes long, and is there for a path of GPUs.
add_sweep(cpu-batch_matmul ${cpu} --suite=[!l]* --suite=large --sample=${share} grids/batch_matmul.json)
add_sweep(cpu-conv ${cpu} --suite=[!mr]* --sample=${share} grids/conv.json)
add_sweep(cpu-layers ${cpu} --suite=[mr]* --variant=best --sample=${share} grids/conv.json)
foreach(grid attention convert edge elementwise gemm graphs max_pool_grad movement sums)
  add_sweep(cpu-${grid} ${cpu} --sample=${share} grids/${grid}.json)
endforeach()
set(large grids/concat.json grids/fc.json grids/reduce.json grids/slws.json)
add_sweep(cpu-large ${cpu} --suite=classic --suite=values-only --sample=${sample} ${large})
add_sweep(cpu-rest ${cpu} --suite=[!cv]* --sample=${share} ${large})
add_sweep(cpu-fft-layouts ${cpu} --suite=[dersu]* --suite=not-finite --suite=one-sign
          --suite=large-primes --sample=${layouts} grids/fft3d.json)
add_sweep(cpu-fft-3d ${cpu} --suite=fused-prime --sample=0.05 grids/fft3d.json)
if(NOT TENON_SANITIZE)
  add_sweep(cpu-fft-lengths ${cpu} --suite=lengths --sample=0.005 grids/fft1d.json)
endif()
add_sweep(cpu-fft-rest ${cpu} --suite=[!l]* --sample=${sample} grids/fft1d.json grids/fft2d.json)
add_sweep(cpu-clones ${cpu} --clones=3 --sample=${sample} grids/edge.json grids/batch_matmul.json)
add_sweep(interp-edge --backend=interp grids/edge.json)

# On a CPU device, building programs takes most of the time, and each dtype and variant has its own.
if(OpenCL_FOUND)
  # Two workers would each build the same ones.
  set(opencl --backend=opencl --jobs=1)
  set(products grids/conv.json grids/fc.json grids/batch_matmul.json)
  add_sweep(opencl-f32 ${opencl} --filter=*dtype=f32* --sample=${sample} ${products})
  add_sweep(opencl-narrow ${opencl} --variant=best --sample=0.003 ${products} grids/gemm.json)
  add_sweep(opencl-edge ${opencl} --variant=best --sample=0.05 grids/edge.json)
  add_sweep(opencl-graphs ${opencl} --suite=short --filter=*f32 --sample=0.01 grids/graphs.json)
  add_sweep(opencl-rest ${opencl} --sample=0.015 grids/concat.json grids/convert.json
            grids/max_pool_grad.json)
  add_sweep(opencl-reductions ${opencl} --sample=0.004 grids/reduce.json grids/slws.json)
  add_sweep(opencl-functions ${opencl} --filter=*dtype=f32* --sample=0.05 grids/elementwise.json
            grids/movement.json grids/sums.json grids/attention.json)
  add_sweep(opencl-integers ${opencl} --filter=*dtype=i64* --sample=0.3 grids/elementwise.json
            grids/sums.json)
endif()
