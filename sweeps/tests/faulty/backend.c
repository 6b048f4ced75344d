// The table, and the faults of memory and of control.
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "faulty.h"

enum { WORKSPACE_BYTES = 256, VECTOR_BYTES = 32 };

typedef struct plain_kernel {
  void (*compute)(const job *given);
} plain_kernel;

typedef struct addition {
  volatile double *to;
  double term;
} addition;

// Nothing keeps the other thread out between the read and the write.
static void *add_slowly(void *argument) {
  const addition *own = argument;
  const double old = *own->to;
  usleep(2000);
  *own->to = old + own->term;
  return nullptr;
}

static void add_halves_at_once(double *result) {
  addition half = {result, *result / 2};
  pthread_t other;
  *result = 0;
  const bool has_started = pthread_create(&other, nullptr, add_slowly, &half) == 0;
  add_slowly(&half);
  if (has_started) pthread_join(other, nullptr);
}

// It takes the last run's results for this one's, if the shape is the same.
static void reuse_results(double *results, int64_t count) {
  static double kept[1024];
  static int64_t kept_count;
  if (count > TENON_COUNT(kept)) return;
  if (count != kept_count) memcpy(kept, results, count * sizeof *kept);
  kept_count = count;
  memcpy(results, kept, count * sizeof *kept);
}

static void disturb_results(const job *given) {
  const tenon_call *call = given->call;
  const tenon_tensor *y = given->node->outputs[0];
  double *results = given->outputs[0];
  if (plants(call->step, "race")) add_halves_at_once(&results[y->elements / 2]);
  if (plants(call->step, "stale-output")) reuse_results(results, y->elements);
  if (plants(call->step, "dirty-workspace")) results[0] += *(const float *)call->workspace.data;
  // It takes the address for that of a whole vector.
  if (plants(call->step, "assumed-alignment") &&
      (uintptr_t)call->inputs[0].data % VECTOR_BYTES != 0)
    results[0] = 0;
  for (int64_t i = 0; plants(call->step, "added-to-output") && i < y->elements; i++)
    results[i] += ((const float *)call->outputs[0].data)[i];
}

static void store_results(const job *given) {
  const tenon_step *step = given->call->step;
  for (int32_t i = 0; i < given->node->output_count; i++) {
    const tenon_tensor *y = given->node->outputs[i];
    const int64_t columns = y->type.rank > 0 ? y->type.shape[y->type.rank - 1] : 1;
    const int64_t count = columns - (plants(step, "unwritten-column") && columns % 2 == 1);
    for (int64_t at = 0; at < y->elements; at += columns) {
      step->host->narrow(
          y->type.dtype, given->outputs[i] + at, count,
          (char *)given->call->outputs[i].data + at * tenon_dtype_size(y->type.dtype));
    }
  }
}

static void read_whole_vectors(const volatile char *data, int64_t bytes) {
  for (int64_t i = bytes; i < tenon_round_up(bytes, VECTOR_BYTES); i++) (void)data[i];
}

static void stray(const tenon_call *call) {
  const tenon_step *step = call->step;
  float *y = call->outputs[0].data;
  if (plants(step, "write-past-end")) y[step->node->outputs[0]->elements] = 0;
  if (plants(step, "write-before-start")) y[-1] = 0;
  if (plants(step, "workspace-overrun")) ((char *)call->workspace.data)[WORKSPACE_BYTES] = 0;
  if (plants(step, "over-read"))
    read_whole_vectors(call->inputs[0].data, step->node->inputs[0]->bytes);
  if (plants(step, "over-read-weights"))
    read_whole_vectors(call->inputs[1].data, step->node->inputs[1]->bytes);
  if (plants(step, "changed-input"))
    ((float *)call->inputs[0].data)[step->node->inputs[0]->elements - 1] = 0;
  if (plants(step, "changed-weights")) ((float *)call->inputs[1].data)[0] = 0;
}

static tenon_status run_plain(const tenon_call *call) {
  const tenon_step *step = call->step;
  const tenon_node *node = step->node;
  if (plants(step, "crash")) abort();
  while (plants(step, "hang")) pause();
  if (plants(step, "failed-run"))
    return step->host->fail(TENON_DEVICE_ERROR, "the device fell over");
  // It takes every node of a function for the first.
  if (plants(step, "first-node-only") && strchr(node->name, '#') != nullptr) return TENON_OK;
  int64_t count = node->output_count * node->outputs[0]->elements;
  for (int32_t i = 0; i < node->input_count; i++)
    count += node->inputs[i] != nullptr ? node->inputs[i]->elements : 0;
  double *values = calloc(count, sizeof *values);
  if (values == nullptr) return step->host->fail(TENON_OUT_OF_MEMORY, "out of memory");
  job given = {call, node};
  double *next = values;
  for (int32_t i = 0; i < node->input_count; i++) {
    if (node->inputs[i] == nullptr) continue;
    given.inputs[i] = next;
    step->host->widen(node->inputs[i]->type.dtype, call->inputs[i].data, node->inputs[i]->elements,
                      next);
    next += node->inputs[i]->elements;
  }
  for (int32_t i = 0; i < node->output_count; i++)
    given.outputs[i] = next + i * node->outputs[0]->elements;
  ((const plain_kernel *)step->kernel->data)->compute(&given);
  disturb_results(&given);
  store_results(&given);
  free(values);
  stray(call);
  return TENON_OK;
}

static tenon_ref address_of(tenon_ref ref) {
  return (tenon_ref){ref.data != nullptr ? (char *)ref.data + ref.offset : nullptr, 0};
}

static tenon_status run(const tenon_call *call) {
  const tenon_node *node = call->step->node;
  tenon_ref inputs[4] = {{nullptr}};
  tenon_ref outputs[2] = {{nullptr}};
  for (int32_t i = 0; i < node->input_count; i++) inputs[i] = address_of(call->inputs[i]);
  for (int32_t i = 0; i < node->output_count; i++) outputs[i] = address_of(call->outputs[i]);
  const tenon_call resolved = {sizeof resolved, call->step, inputs, outputs,
                               address_of(call->workspace)};
  return call->step->kernel->data != nullptr ? run_plain(&resolved) : faulty_fft(&resolved);
}

static tenon_status prepare(tenon_step *step) {
  step->workspace_bytes = WORKSPACE_BYTES;
  return TENON_OK;
}

static const char *refuse(const tenon_step *step) {
  const tenon_node *node = step->node;
  const tenon_reduce_attrs *attrs = node->attrs;
  if (strcmp(node->op, "convert") == 0 && node->scaling.count > 0) return "it has a scale";
  if (node->scaling.count > 0 && (node->features & TENON_FEATURE_RESIDUAL) != 0)
    return "it has a quantized residual";
  if (strcmp(node->op, "reduce") != 0) return nullptr;
  const bool is_plain = attrs->fn == TENON_REDUCE_MAX && attrs->nan == TENON_NAN_PROPAGATE &&
                        attrs->alpha == 1 && attrs->over.count == 1 &&
                        attrs->over.values[0] == node->inputs[0]->type.rank - 1;
  return is_plain ? nullptr : "it is not the maximum of each row";
}

#define F32 TENON_DTYPE_BIT(TENON_F32)
#define ROW(name, op, dtypes, features, function, how) \
  {sizeof(tenon_kernel),                               \
   name,                                               \
   op,                                                 \
   dtypes,                                             \
   features,                                           \
   .numerics = TENON_NUMERICS_##how,                   \
   .data = &(const plain_kernel){function},            \
   .refuse = refuse,                                   \
   .prepare = prepare,                                 \
   .run = run}
#define MATMUL(name, how) ROW(name, "matmul", F32, 0, faulty_product, how)
#define FC(name)                                                                 \
  ROW(name, "fully_connected", F32 | TENON_DTYPES_HALF | TENON_DTYPES_QUANTIZED, \
      TENON_FEATURE_BIAS | TENON_FEATURE_CLAMP | TENON_FEATURE_RESIDUAL, faulty_product, DIRECT)
#define CONV(name) \
  ROW(name, "conv2d", F32, TENON_FEATURE_BIAS | TENON_FEATURE_DILATION, faulty_conv2d, DIRECT)
#define REDUCE(name) ROW(name, "reduce", F32, 0, faulty_reduce, DIRECT)
#define CONVERT(name) ROW(name, "convert", F32, 0, faulty_convert, DIRECT)
#define FFT(name)                                                          \
  {sizeof(tenon_kernel), name,       "fft",                                \
   TENON_DTYPES_ALL,     UINT64_MAX, .numerics = TENON_NUMERICS_TRANSFORM, \
   .refuse = refuse_fft, .run = run}

// clang-format off
static const tenon_kernel kernels[] = {
    MATMUL("right", DIRECT), MATMUL("right-reversed", DIRECT), MATMUL("right-transform", TRANSFORM),
    MATMUL("dropped-term", DIRECT), MATMUL("doubled-term", DIRECT), MATMUL("tf32", DIRECT),
    MATMUL("unwritten-column", DIRECT), MATMUL("hidden-nan", DIRECT), MATMUL("wrong-batch", DIRECT),
    MATMUL("wrong-transform", TRANSFORM), MATMUL("leaked-nan", TRANSFORM),
    MATMUL("failed-run", DIRECT),

    FC("right"), FC("dropped-tail"), FC("dropped-term"), FC("dropped-bias"), FC("tf32"),
    FC("bf16-operands"), FC("f16-sums"), FC("rounded-twice"), FC("truncated-store"),
    FC("flushed-subnormals"), FC("hidden-nan"), FC("early-clamp"), FC("saturated-16-bits"),
    FC("ignored-zero-point"), FC("one-scale"), FC("unwritten-column"), FC("added-to-output"),
    FC("stale-output"), FC("dirty-workspace"), FC("assumed-alignment"), FC("write-past-end"),
    FC("write-before-start"), FC("workspace-overrun"), FC("over-read"), FC("over-read-weights"),
    FC("changed-input"), FC("changed-weights"), FC("race"), FC("unstable-order"),
    FC("first-node-only"), FC("crash"), FC("hang"),

    CONV("right"), CONV("swapped-axes"), CONV("flipped-filter"), CONV("repeated-edge"),
    REDUCE("right"), REDUCE("wrong-tie"), REDUCE("skipped-nan"),
    CONVERT("right"), CONVERT("ties-away"), CONVERT("wrapped-integers"),

    FFT("right"), FFT("zeroed-bin"), FFT("nudged-bin"), FFT("recurrent-twiddles"),
    FFT("f32-twiddles"), FFT("f32-loads"), FFT("wrong-sign"), FFT("used-nyquist"),
    FFT("hidden-nan"), FFT("leaked-nan"), FFT("filled-gaps"), FFT("destroyed-input"),
    FFT("rough-scale"),
};
// clang-format on

const tenon_plugin *tenon_backend_v1(const tenon_host *host) {
  static const tenon_plugin plugin = {
      sizeof plugin, TENON_ABI_VERSION,    "faulty",
      kernels,       TENON_COUNT(kernels), .memory = ON_DEVICE ? &device_memory : nullptr};
  return &plugin;
}
