#include "check/execution.h"

#include <string.h>

// Exact data lies one element into its buffers, so that both kinds of alignment are checked.
static int64_t offset_of(const trial *source, const tenon_tensor *tensor) {
  return source->problem.kind == DATA_EXACT ? tenon_dtype_size(tensor->type.dtype) : 0;
}

static tenon_status bind(const trial *source, tenon_backend *backend, const char *name,
                         const tenon_tensor *tensor, const void *data, execution *made) {
  const int64_t offset = offset_of(source, tensor);
  tenon_buffer **buffer = &made->buffers[made->buffer_count++];
  TENON_TRY(tenon_buffer_create(backend, offset + tensor->bytes, buffer));
  TENON_TRY(tenon_buffer_write(*buffer, offset, data, tensor->bytes));
  return tenon_bind_buffer(made->context, name, *buffer, offset);
}

// Many inputs mostly lie in one buffer, a function's arena. Real data is bound that way, and exact
// data with a buffer for each.
static tenon_status bind_together(const problem *drawn, tenon_backend *backend, execution *made) {
  enum { ALIGNMENT = 256 };
  const problem_input *end = drawn->inputs + drawn->input_count;
  int64_t offset = 0;
  for (const problem_input *input = drawn->inputs; input < end; input++)
    offset += tenon_round_up(input->tensor.bytes, ALIGNMENT);
  tenon_buffer **buffer = &made->buffers[made->buffer_count++];
  TENON_TRY(tenon_buffer_create(backend, offset, buffer));
  offset = 0;
  for (const problem_input *input = drawn->inputs; input < end;
       offset += tenon_round_up(input++->tensor.bytes, ALIGNMENT)) {
    TENON_TRY(tenon_buffer_write(*buffer, offset, input->tensor.data, input->tensor.bytes));
    TENON_TRY(tenon_bind_buffer(made->context, input->name, *buffer, offset));
  }
  return TENON_OK;
}

// An output starts with every bit wrong, so an element that is not written cannot pass.
static tenon_status bind_output(const trial *source, tenon_backend *backend, int32_t index,
                                execution *made) {
  const tenon_tensor *tensor = &source->problem.outputs[index];
  const problem_input *old = index == 0 ? old_output(&source->problem) : NULL;
  const uint8_t *right = source->reference[index];
  uint8_t *start = made->results[index] = pool_take(&made->owner, tensor->bytes);
  if (start == NULL) return out_of_memory();
  if (source->is_refused) {
    memset(start, 0, tensor->bytes);
  } else {
    for (int64_t i = 0, count = tensor->bytes; i < count; i++) start[i] = (uint8_t)~right[i];
  }
  return bind(source, backend, source->problem.op->outputs[index], tensor,
              old != NULL ? old->tensor.data : start, made);
}

tenon_status execution_start(const trial *source, tenon_backend *backend, const char *variant,
                             execution *out) {
  const problem *drawn = &source->problem;
  const tenon_compile_options options = {TENON_SIZED(tenon_compile_options), .variant = variant};
  *out = (execution){.executable = NULL};
  TENON_TRY(tenon_compile(source->graph.function, backend, &options, &out->executable));
  TENON_TRY(tenon_context_create(out->executable, &out->context));
  out->buffers =
      pool_zeros(&out->owner, drawn->input_count + drawn->output_count, sizeof(tenon_buffer *));
  if (out->buffers == NULL) return out_of_memory();
  const bool together = drawn->op->variadic && drawn->kind == DATA_REAL;
  if (together) TENON_TRY(bind_together(drawn, backend, out));
  for (const problem_input *input = drawn->inputs; input < drawn->inputs + drawn->input_count;
       input++) {
    if (is_port(input) && !together)
      TENON_TRY(bind(source, backend, input->name, &input->tensor, input->tensor.data, out));
  }
  tenon_buffer *const *outputs = out->buffers + out->buffer_count;
  for (int32_t i = 0; i < drawn->output_count; i++) TENON_TRY(bind_output(source, backend, i, out));
  TENON_TRY(tenon_run(out->context));
  for (int32_t i = 0; i < drawn->output_count; i++) {
    const tenon_tensor *tensor = &drawn->outputs[i];
    TENON_TRY(
        tenon_buffer_read(outputs[i], offset_of(source, tensor), out->results[i], tensor->bytes));
  }
  return TENON_OK;
}

void execution_free(execution *freed) {
  tenon_context_destroy(freed->context);
  tenon_executable_destroy(freed->executable);
  for (int32_t i = 0; i < freed->buffer_count; i++) tenon_buffer_destroy(freed->buffers[i]);
  pool_free(&freed->owner);
}

static tenon_status time_batch(tenon_context *context, int64_t runs, double *out_seconds) {
  const double start = seconds_now();
  for (int64_t i = 0; i < runs; i++) TENON_TRY(tenon_submit(context));
  TENON_TRY(tenon_wait(context));
  *out_seconds = seconds_now() - start;
  return TENON_OK;
}

tenon_status execution_time(const execution *timed, double *out_seconds) {
  enum { SAMPLES = 5 };
  const double least_batch = 1e-3;
  double samples[SAMPLES];
  int64_t runs = 1;
  // The first batch warms up, and is not trusted to be long enough.
  TENON_TRY(time_batch(timed->context, runs, &samples[0]));
  for (;; runs *= 4) {
    TENON_TRY(time_batch(timed->context, runs, &samples[0]));
    if (samples[0] >= least_batch) break;
  }
  for (int32_t i = 1; i < SAMPLES; i++) TENON_TRY(time_batch(timed->context, runs, &samples[i]));
  *out_seconds = median(samples, SAMPLES) / (double)runs;
  return TENON_OK;
}
