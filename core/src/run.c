// Running a context whose ports are bound.
#include <inttypes.h>
#include <time.h>

#include "context.h"
#include "status.h"

// Moves the staged inputs to the device, or the staged outputs from it.
static tenon_status transfer(tenon_context *context, bool outputs) {
  for (int64_t i = 0; context->has_copies && i < context->executable->port_count; i++) {
    binding *bound = &context->bindings[i];
    tenon_buffer *staging = &bound->staging;
    const tenon_port_info *info = &context->executable->ports[i].info;
    const bool goes_in =
        !info->is_output || placement_of(context->executable, info->tensor)->keeps_contents;
    if (bound->host == nullptr || !(outputs ? info->is_output : goes_in)) continue;
    TENON_TRY(outputs ? tenon_buffer_read(staging, 0, bound->host, staging->bytes)
                      : tenon_buffer_write(staging, 0, bound->host, staging->bytes));
  }
  return TENON_OK;
}

// Moves the operands of a step that leaves the device to the host, or its results back.
static tenon_status ferry(const tenon_context *context, int64_t index, bool back) {
  const step *guest = &context->executable->steps[index];
  const tenon_backend *home = context->executable->backend;
  const tenon_node *abi = guest->abi.node;
  const bool reads_results = (abi->features & TENON_FEATURE_OLD_OUTPUT) != 0;
  const int32_t end = back || reads_results ? operand_count(guest) : abi->input_count;
  for (int32_t i = back ? abi->input_count : 0; i < end; i++) {
    if (fallback_room(guest, i) == 0) continue;
    const tenon_tensor *operand = operand_at(guest, i);
    const tenon_ref there = context_locate(context, operand);
    void *here = context->calls[index]->inputs[i].data;  // the outputs follow the inputs
    TENON_TRY(back ? home->memory.write(home->instance.state, there, here, operand->bytes)
                   : home->memory.read(home->instance.state, here, there, operand->bytes));
  }
  return TENON_OK;
}

static tenon_status run_kernel(const tenon_call *call) {
  const tenon_status status = call->step->kernel->run(call);
  return status == TENON_OK ? TENON_OK : fail_in_node(status, call->step->node);
}

static tenon_status run_step(const tenon_context *context, int64_t index) {
  const tenon_call *call = context->calls[index];
  const bool is_guest = leaves_device(&context->executable->steps[index]);
  if (is_guest) TENON_TRY(ferry(context, index, false));
  TENON_TRY(run_kernel(call));
  return is_guest ? ferry(context, index, true) : TENON_OK;
}

static tenon_status finish(const tenon_backend *backend) {
  return backend->memory.finish(backend->instance.state);
}

static double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static tenon_status time_step(const tenon_context *context, int64_t index, double *out_seconds) {
  TENON_TRY(finish(context->executable->backend));
  const double start = seconds_now();
  TENON_TRY(run_step(context, index));
  TENON_TRY(finish(context->executable->backend));
  *out_seconds = seconds_now() - start;
  return TENON_OK;
}

static tenon_status time_stretch(const tenon_backend *backend, void *runner, double *out_seconds) {
  if (backend->compiler.run_timed == nullptr)
    return tenon_fail(TENON_UNSUPPORTED, "backend '%s' cannot time its steps", backend->info.name);
  TENON_TRY(finish(backend));
  return backend->compiler.run_timed(runner, out_seconds);
}

// `seconds` is nullptr for a run that is not timed.
static tenon_status run_steps(const tenon_context *context, double *seconds) {
  const tenon_executable *executable = context->executable;
  const tenon_backend *backend = executable->backend;
  for (int64_t i = 0, next = 0; i < executable->step_count;) {
    if (next < executable->stretch_count && executable->stretches[next].first == i) {
      void *runner = context->runners[next];
      TENON_TRY(seconds != nullptr ? time_stretch(backend, runner, &seconds[i])
                                   : backend->compiler.run(runner));
      i += executable->stretches[next++].count;
    } else {
      TENON_TRY(seconds != nullptr ? time_step(context, i, &seconds[i]) : run_step(context, i));
      i++;
    }
  }
  for (int64_t i = 0; context->has_copies && i < executable->port_count; i++) {
    const tenon_tensor *tensor = executable->ports[i].info.tensor;
    if (!is_copied(executable, &executable->ports[i])) continue;
    TENON_TRY(backend->memory.copy(backend->instance.state, context->bindings[i].ref,
                                   context_locate(context, tensor), tensor->bytes));
  }
  return TENON_OK;
}

// Waits for the device, and gives the first error that its kernels found. None is left for the next
// run.
static tenon_status settle(tenon_context *context) {
  const tenon_backend *backend = context->executable->backend;
  context->is_pending = false;
  TENON_TRY(finish(backend));
  tenon_status status = TENON_OK;
  for (int64_t i = context->runner_count - 1; backend->compiler.check != nullptr && i >= 0; i--) {
    const tenon_status found = backend->compiler.check(context->runners[i]);
    if (found != TENON_OK) status = found;
  }
  return status;
}

__attribute__((noinline)) static tenon_status submit(tenon_context *context, double *seconds) {
  if (!context->is_resolved) TENON_TRY(context_resolve(context));
  TENON_TRY(transfer(context, false));
  const tenon_status status = run_steps(context, seconds);
  if (status == TENON_OK) {
    context->is_pending = true;
  } else {
    TENON_TRY(settle(context));
  }
  return status;
}

tenon_status tenon_submit(tenon_context *context) {
  REQUIRE_ARGUMENTS(context != nullptr);
  if (!context->is_resolved || !context->is_plain) return submit(context, nullptr);
  // The smallest functions take tens of nanoseconds.
  for (int64_t i = 0; i < context->executable->step_count; i++)
    TENON_TRY(run_kernel(context->calls[i]));
  return TENON_OK;
}

tenon_status tenon_wait(tenon_context *context) {
  REQUIRE_ARGUMENTS(context != nullptr);
  if (!context->is_pending) return TENON_OK;
  TENON_TRY(settle(context));
  return transfer(context, true);
}

tenon_status tenon_run(tenon_context *context) {
  TENON_TRY(tenon_submit(context));
  return tenon_wait(context);
}

tenon_status tenon_run_timed(tenon_context *context, double *out_seconds, int64_t count) {
  REQUIRE_ARGUMENTS(context != nullptr && (out_seconds != nullptr || count == 0));
  REQUIRE(count == context->executable->step_count,
          "the function has %" PRId64 " steps to time, not %" PRId64,
          context->executable->step_count, count);
  TENON_TRY(submit(context, out_seconds));
  return tenon_wait(context);
}
