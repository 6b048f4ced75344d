#include "user_launch.h"

#include <stdlib.h>

typedef struct view {
  tenon_ref of;
  int64_t bytes;
  bool is_read, is_written;  // which way a copy goes
  cl_mem buffer;
  bool is_copy;
} view;

typedef struct bound_launch {
  const work_range *range;
  view views[MAX_ARGUMENTS];
  int32_t view_count;
} bound_launch;

static void release(void *state) {
  bound_launch *bound = state;
  for (int32_t i = 0; i < bound->view_count; i++) {
    if (bound->views[i].buffer != nullptr) clReleaseMemObject(bound->views[i].buffer);
  }
  free(bound);
}

static view locate(const tenon_call *call, const argument *pointer) {
  const tenon_node *node = call->step->node;
  const launch_plan *plan = call->step->state;
  const int32_t at = pointer->index;
  switch (pointer->target) {
    case TARGET_INPUT: return (view){call->inputs[at], node->inputs[at]->bytes, true};
    case TARGET_OUTPUT: return (view){call->outputs[at], node->outputs[at]->bytes, true, true};
    case TARGET_WORKSPACE: return (view){call->workspace, call->step->workspace_bytes};
    case TARGET_MULTIPLIERS:
      return (view){{plan->table, 0}, node->scaling.count * (int64_t)sizeof(float), true};
    default: return (view){.bytes = 0};
  }
}

// Arguments that name the same memory get the same buffer.
static const view *add_view(bound_launch *bound, view wanted) {
  view *found = bound->views;
  while (found < bound->views + bound->view_count &&
         (found->of.data != wanted.of.data || found->of.offset != wanted.of.offset))
    found++;
  if (found == bound->views + bound->view_count) bound->views[bound->view_count++] = wanted;
  found->bytes = tenon_max(found->bytes, wanted.bytes);
  found->is_written |= wanted.is_written;
  return found;
}

static cl_int create_buffer(const device *on, view *made) {
  const cl_buffer_region region = {made->of.offset, made->bytes};
  cl_int result = CL_SUCCESS;
  made->buffer =
      clCreateSubBuffer(made->of.data, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &result);
  made->is_copy = result == CL_MISALIGNED_SUB_BUFFER_OFFSET;
  if (made->is_copy)
    made->buffer = clCreateBuffer(on->context, CL_MEM_READ_WRITE, made->bytes, nullptr, &result);
  return result;
}

static tenon_status bind(const tenon_call *call, cl_kernel kernel, void **state) {
  const device *on = call->step->instance;
  const user_launch *described = ((const launch_plan *)call->step->state)->hook_data;
  if (*state != nullptr) release(*state);
  bound_launch *bound = *state = calloc(1, sizeof *bound);
  if (bound == nullptr) return out_of_memory();
  bound->range = &described->range;
  const view *views[MAX_ARGUMENTS] = {nullptr};
  for (int32_t i = 0; i < described->count; i++) {
    const view wanted = locate(call, &described->arguments[i]);
    if (wanted.bytes > 0) views[i] = add_view(bound, wanted);
  }
  for (int32_t i = 0; i < bound->view_count; i++)
    TENON_TRY(device_check(on, create_buffer(on, &bound->views[i]), "making a tensor's buffer"));
  for (int32_t i = 0; i < described->count; i++) {
    const argument *each = &described->arguments[i];
    cl_mem buffer = views[i] != nullptr ? views[i]->buffer : nullptr;
    const void *value = each->type == ARGUMENT_POINTER ? (const void *)&buffer : &each->value;
    const cl_int result = each->type == ARGUMENT_LOCAL
                              ? clSetKernelArg(kernel, i, tenon_max(each->value.i64, 1), nullptr)
                              : clSetKernelArg(kernel, i, argument_size(each->type), value);
    TENON_TRY(in_context(device_check(on, result, "setting an argument"), "args: item %d", i + 1));
  }
  return TENON_OK;
}

static cl_int copy_views(const bound_launch *bound, cl_command_queue queue, bool back) {
  cl_int result = CL_SUCCESS;
  for (const view *each = bound->views;
       each < bound->views + bound->view_count && result == CL_SUCCESS; each++) {
    if (!each->is_copy || !(back ? each->is_written : each->is_read)) continue;
    const tenon_ref sides[] = {each->of, {each->buffer, 0}};
    result = clEnqueueCopyBuffer(queue, sides[back].data, sides[!back].data, sides[back].offset,
                                 sides[!back].offset, each->bytes, 0, nullptr, nullptr);
  }
  return result;
}

static cl_int enqueue(const void *state, cl_kernel kernel, cl_command_queue queue,
                      cl_event *event) {
  const bound_launch *bound = state;
  const work_range *range = bound->range;
  for (uint32_t i = 0; i < range->rank; i++) {
    if (range->global[i] == 0) return CL_SUCCESS;
  }
  cl_int result = copy_views(bound, queue, false);
  if (result == CL_SUCCESS) {
    result =
        clEnqueueNDRangeKernel(queue, kernel, range->rank, nullptr, range->global,
                               range->local[0] > 0 ? range->local : nullptr, 0, nullptr, event);
  }
  return result == CL_SUCCESS ? copy_views(bound, queue, true) : result;
}

const launch_hooks user_launch_hooks = {bind, enqueue, release};
