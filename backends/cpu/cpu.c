// The plug-in: finds what the CPU can do, and builds the table of kernels from that.
#include "cpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

enum { MAX_SETS = 7, MAX_ROWS = 448 };

typedef struct instruction_set {
  const char *name;  // the value of `isa` that it belongs to
  bool is_present;
  bool is_extension;  // it adds only microkernels
  const vector_kernels *kernels;
  const gemm_microkernel *microkernels;
  const tenon_kernel *own;  // a row that only this set has, or nullptr
} instruction_set;

typedef struct cpu_instance {
  tenon_kernel rows[MAX_ROWS];
  cpu_variant variants[MAX_ROWS];
  int32_t row_count;
  char device[64];
  char driver[64];
} cpu_instance;

// Lists the sets, best first, and names the processor.
static int32_t survey(instruction_set sets[MAX_SETS], char device[64]) {
  int32_t count = 0;
  (void)snprintf(device, 64, "host");
#ifdef __x86_64__
  uint32_t words[13] = {};
  for (size_t i = 0; i < 3; i++) {
    __get_cpuid(0x80000002 + (uint32_t)i, &words[4 * i], &words[4 * i + 1], &words[4 * i + 2],
                &words[4 * i + 3]);
  }
  const char *brand = (const char *)words;
  if (words[0] != 0) (void)snprintf(device, 64, "%.48s", brand + strspn(brand, " "));
  for (size_t end = strlen(device); end > 0 && device[end - 1] == ' ';) device[--end] = '\0';

  // Not every compiler's built-in knows AVX-VNNI.
  words[0] = 0;
  __get_cpuid_count(7, 1, &words[0], &words[1], &words[2], &words[3]);
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  sets[count++] = (instruction_set){"avx512", avx512 && __builtin_cpu_supports("avx512vnni"), true,
                                    &vector_kernels_avx512, gemm_microkernels_avx512_vnni};
  sets[count++] = (instruction_set){"avx512", avx512 && __builtin_cpu_supports("avx512bf16"), true,
                                    &vector_kernels_avx512, gemm_microkernels_avx512_bf16};
  sets[count++] =
      (instruction_set){"avx512", avx512, false, &vector_kernels_avx512, gemm_microkernels_avx512};
  sets[count++] = (instruction_set){"avx2", avx2 && (words[0] & bit_AVXVNNI) != 0, true,
                                    &vector_kernels_avx2, gemm_microkernels_avx2_vnni};
  sets[count++] =
      (instruction_set){"avx2", avx2, true, &vector_kernels_avx2, gemm_microkernels_avx2_terms};
  sets[count++] = (instruction_set){
      "avx2", avx2, false, &vector_kernels_avx2, gemm_microkernels_avx2, &cpu_row_product};
#endif
  sets[count++] =
      (instruction_set){"generic", true, false, &vector_kernels_generic, gemm_microkernels_generic};
  return count;
}

static tenon_kernel *add_row(cpu_instance *cpu, const tenon_kernel *pattern, const char *name,
                             cpu_variant variant) {
  cpu_variant *kept = &cpu->variants[cpu->row_count];
  *kept = variant;
  (void)snprintf(kept->name, sizeof kept->name, "winograd%d-%s", variant.winograd_size, name);
  tenon_kernel *row = &cpu->rows[cpu->row_count];
  *row = *pattern;
  row->struct_size = sizeof *row;
  row->name = variant.winograd_size > 0 ? kept->name : name;
  row->data = &cpu->variants[cpu->row_count++];
  return row;
}

static uint32_t dtypes_of(gemm_arithmetic arithmetic) {
  if (gemm_is_integer(arithmetic)) return TENON_DTYPE_BIT(TENON_QS8) | TENON_DTYPE_BIT(TENON_QU8);
  if (arithmetic == GEMM_F32) return CPU_REAL_DTYPES;
  return TENON_DTYPE_BIT(arithmetic == GEMM_F16 ? TENON_F16 : TENON_BF16);
}

static void add_product_rows(cpu_instance *cpu, const vector_kernels *kernels,
                             const gemm_microkernel *micro) {
  static const tenon_kernel *const products[] = {&cpu_conv2d, &cpu_fully_connected, &cpu_gemm,
                                                 &cpu_igemm, &cpu_matmul};
  const int32_t kr = gemm_kr(micro->arithmetic);
  const int32_t unroll = micro->lanes == 1 ? kernels->lanes : GEMM_UNROLL;
  tenon_kernel *first = &cpu->rows[cpu->row_count];
  for (int32_t i = 0; i < TENON_COUNT(products); i++)
    add_row(cpu, products[i], micro->name, (cpu_variant){kernels, micro});
  const bool is_wide = micro->arithmetic == GEMM_F32 || micro->arithmetic == GEMM_I16_WIDE;
  for (int32_t size = 2; is_wide && micro->mr == 6 && size <= 4; size += 2) {
    tenon_kernel *row =
        add_row(cpu, &cpu_winograd, micro->name, (cpu_variant){kernels, micro, size});
    if (micro->arithmetic == GEMM_F32) row->numerics = TENON_NUMERICS_TRANSFORM;
  }
  for (tenon_kernel *row = first; row < &cpu->rows[cpu->row_count]; row++) {
    row->dtypes = dtypes_of(micro->arithmetic);
    row->tile = (tenon_tile){micro->mr, micro->nr, kr, 1, unroll * kr};
  }
}

static void add_rows(cpu_instance *cpu, const instruction_set *set) {
  static const tenon_kernel *const others[] = {
      &cpu_add,        &cpu_attention,  &cpu_avg_pool2d,
      &cpu_chain,      &cpu_clamp,      &cpu_concat,
      &cpu_convert,    &cpu_depthwise,  &cpu_elementwise,
      &cpu_expand,     &cpu_fft,        &cpu_gather,
      &cpu_layer_norm, &cpu_max_pool2d, &cpu_max_pool2d_grad,
      &cpu_pad,        &cpu_reduce,     &cpu_reshape,
      &cpu_slice,      &cpu_softmax,    &cpu_sparse_lengths_sum,
      &cpu_sum,        &cpu_transpose};
  for (const gemm_microkernel *micro = set->microkernels; micro->name != nullptr; micro++)
    add_product_rows(cpu, set->kernels, micro);
  if (set->own != nullptr) add_row(cpu, set->own, set->name, (cpu_variant){set->kernels});
  for (int32_t i = 0; !set->is_extension && i < TENON_COUNT(others); i++) {
    add_row(cpu, others[i], set->name, (cpu_variant){set->kernels, set->microkernels});
  }
}

static tenon_status open_cpu(const tenon_host *host, const char *const *values,
                             tenon_instance *instance) {
  const char *isa = values[0];
  if (isa != nullptr && strcasecmp(isa, "generic") != 0 && strcasecmp(isa, "avx2") != 0 &&
      strcasecmp(isa, "avx512") != 0) {
    return host->fail(TENON_INVALID, "isa is '%s', but must be generic, avx2 or avx512", isa);
  }
  cpu_instance *cpu = calloc(1, sizeof *cpu);
  if (cpu == nullptr) return host->fail(TENON_OUT_OF_MEMORY, "out of memory");
  instruction_set sets[MAX_SETS];
  const int32_t set_count = survey(sets, cpu->device);
  for (const instruction_set *set = sets; set < sets + set_count; set++) {
    if (!set->is_present || (isa != nullptr && strcasecmp(isa, set->name) != 0)) continue;
    if (cpu->row_count == 0) {
      (void)snprintf(cpu->driver, sizeof cpu->driver, "%s, %d thread%s", set->name,
                     host->thread_count, host->thread_count == 1 ? "" : "s");
    }
    add_rows(cpu, set);
  }
  if (cpu->row_count == 0) {
    free(cpu);
    return host->fail(TENON_UNAVAILABLE, "this CPU does not have the instruction set %s", isa);
  }
  instance->state = cpu;
  instance->device = cpu->device;
  instance->driver = cpu->driver;
  // Virtual machines report the L3 of a whole socket, so the least that is usual stands for it.
  instance->cache_bytes = tenon_max(host->thread_count * cpu_cache_bytes(), 8 << 20);
  instance->kernels = cpu->rows;
  instance->kernel_count = cpu->row_count;
  return TENON_OK;
}

tenon_status cpu_keep_state(tenon_step *step, const void *state, size_t size) {
  step->state = malloc(size);
  if (step->state == nullptr) return step->host->fail(TENON_OUT_OF_MEMORY, "out of memory");
  memcpy(step->state, state, size);
  return TENON_OK;
}

void cpu_release(tenon_step *step) {
  free(step->state);
}

const tenon_plugin *tenon_backend_v1(const tenon_host *host) {
  static const char *const options[] = {"isa", nullptr};
  static const tenon_plugin plugin = {.struct_size = sizeof plugin,
                                      .abi_version = TENON_ABI_VERSION,
                                      .name = "cpu",
                                      .options = options,
                                      .open = open_cpu,
                                      .close = free};
  return &plugin;
}
