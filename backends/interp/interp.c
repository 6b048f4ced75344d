// The plug-in's table, and the widening and narrowing around each kernel.
#include "interp.h"

typedef struct row_job {
  const operands *values;
  void (*row)(const operands *values, int64_t index);
  int64_t count, chunk;
} row_job;

static void run_rows(void *argument, int64_t task, int32_t thread) {
  const row_job *job = argument;
  const int64_t end = tenon_min((task + 1) * job->chunk, job->count);
  for (int64_t index = task * job->chunk; index < end; index++) job->row(job->values, index);
}

void for_each_row(const operands *values, int64_t count, double work,
                  void (*row)(const operands *values, int64_t index)) {
  const tenon_host *host = values->host;
  const int32_t threads = work > 1e5 ? host->thread_count : 1;
  row_job job = {values, row, count, tenon_max(count / (INT64_C(8) * threads), 1)};
  host->parallel_for(host, tenon_ceil_div(count, job.chunk), threads, run_rows, &job);
}

// The inputs of a node, then its results.
static const tenon_tensor *operand_at(const tenon_node *node, int32_t index) {
  return index < node->input_count ? node->inputs[index] : node->outputs[index - node->input_count];
}

static bool needs_copy(const tenon_step *step, int32_t index) {
  const reference_kernel *kernel = step->kernel->data;
  const tenon_tensor *tensor = operand_at(step->node, index);
  if (kernel->is_raw != nullptr && kernel->is_raw(step->node, index)) return false;
  return tensor != nullptr && (tensor->type.dtype != TENON_F64 || tensor->elements == 0);
}

// The workspace holds a pointer for each operand, then the f64 copies, then the scratch.
static tenon_status prepare(tenon_step *step) {
  const reference_kernel *kernel = step->kernel->data;
  if (kernel->scratch != nullptr)
    step->workspace_bytes = kernel->scratch(step) * (int64_t)sizeof(double);
  for (int32_t i = 0; i < step->node->input_count + step->node->output_count; i++) {
    const tenon_tensor *tensor = operand_at(step->node, i);
    const int64_t words = 1 + (needs_copy(step, i) ? tensor->elements : 0);
    step->workspace_bytes =
        tenon_min(step->workspace_bytes + words * (int64_t)sizeof(double), 2 * TENON_MAX_BYTES);
  }
  return TENON_OK;
}

static void shift(double *values, int64_t count, int32_t by) {
  for (int64_t i = 0; by != 0 && i < count; i++) values[i] += by;
}

static tenon_status run(const tenon_call *call) {
  const tenon_host *host = call->step->host;
  const tenon_node *node = call->step->node;
  const int32_t count = node->input_count + node->output_count;
  double **wide = call->workspace.data;
  double *next = (double *)call->workspace.data + count;
  for (int32_t i = 0; i < count; i++) {
    const tenon_tensor *tensor = operand_at(node, i);
    const bool is_input = i < node->input_count;
    void *data = is_input ? call->inputs[i].data : call->outputs[i - node->input_count].data;
    wide[i] = data;
    if (!needs_copy(call->step, i)) continue;
    wide[i] = next;
    next += tensor->elements;
    if (!is_input && (node->features & TENON_FEATURE_OLD_OUTPUT) == 0) continue;
    host->widen(tensor->type.dtype, data, tensor->elements, wide[i]);
    shift(wide[i], tensor->elements, -tensor->type.quantization.zero_point);
  }

  const operands values = {host, node, call, (const double *const *)wide, wide + node->input_count,
                           next};
  TENON_TRY(((const reference_kernel *)call->step->kernel->data)->run(&values));

  for (int32_t i = 0; i < node->output_count; i++) {
    const tenon_tensor *tensor = node->outputs[i];
    if (!needs_copy(call->step, node->input_count + i)) continue;
    shift(values.outputs[i], tensor->elements, tensor->type.quantization.zero_point);
    host->narrow(tensor->type.dtype, values.outputs[i], tensor->elements, call->outputs[i].data);
  }
  return TENON_OK;
}

// A table is looked up in a few rows, so it is not worth widening.
static bool table_is_raw(const tenon_node *node, int32_t operand) {
  return operand == TENON_SPARSE_TABLE || operand == TENON_SPARSE_INDICES;
}

static bool indices_are_raw(const tenon_node *node, int32_t operand) {
  return operand == 1;
}

static bool all_are_raw(const tenon_node *node, int32_t operand) {
  return true;
}

#define ROW(operator_name, ...)                                            \
  {sizeof(tenon_kernel),   .name = "reference",                            \
   .op = (operator_name),  .dtypes = TENON_DTYPES_ALL,                     \
   .features = UINT64_MAX, .data = &(const reference_kernel){__VA_ARGS__}, \
   .prepare = prepare,     .run = run}

static const tenon_kernel kernels[] = {
    ROW("add", interp_elementwise, integers_are_raw),
    ROW("attention", interp_attention),
    ROW("avg_pool2d", interp_avg_pool2d),
    ROW("chain", interp_elementwise),
    ROW("clamp", interp_elementwise),
    ROW("concat", interp_concat, concat_is_raw),
    ROW("conv2d", interp_conv2d),
    ROW("convert", interp_convert, convert_is_raw),
    ROW("elementwise", interp_elementwise, integers_are_raw),
    ROW("expand", interp_expand, all_are_raw),
    ROW("fft", interp_fft, fft_is_raw, fft_scratch),
    ROW("fully_connected", interp_fully_connected),
    ROW("gather", interp_gather, all_are_raw),
    ROW("gemm", interp_gemm),
    ROW("igemm", interp_gemm),
    ROW("layer_norm", interp_layer_norm),
    ROW("matmul", interp_matmul),
    ROW("max_pool2d", interp_max_pool2d),
    ROW("max_pool2d_grad", interp_max_pool2d_grad, indices_are_raw),
    ROW("pad", interp_pad, all_are_raw),
    ROW("reduce", interp_reduce, nullptr, reduce_scratch),
    ROW("reshape", interp_reshape, all_are_raw),
    ROW("slice", interp_slice, all_are_raw),
    ROW("softmax", interp_softmax),
    ROW("sparse_lengths_sum", interp_sparse_lengths_sum, table_is_raw),
    ROW("sum", interp_sum, integers_are_raw),
    ROW("transpose", interp_transpose, all_are_raw),
};

const tenon_plugin *tenon_backend_v1(const tenon_host *host) {
  static const tenon_plugin plugin = {.struct_size = sizeof plugin,
                                      .abi_version = TENON_ABI_VERSION,
                                      .name = "interp",
                                      .kernels = kernels,
                                      .kernel_count = TENON_COUNT(kernels)};
  return &plugin;
}
