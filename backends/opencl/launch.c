#include "launch.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static tenon_status no_memory(const tenon_step *step) {
  return step->host->fail(TENON_OUT_OF_MEMORY, "out of memory");
}

static launch_plan *plan_of(tenon_step *step) {
  if (step->state == nullptr) step->state = calloc(1, sizeof(launch_plan));
  return step->state;
}

static bool exists(const tenon_step *step, operand each) {
  const tenon_node *node = step->node;
  switch (each.kind) {
    case OPERAND_END:
    case OPERAND_NONE:
    case OPERAND_BUFFER: return false;
    case OPERAND_INPUT:
      return each.index < node->input_count && node->inputs[each.index] != nullptr;
    case OPERAND_OUTPUT: return each.index < node->output_count;
    case OPERAND_WORKSPACE: return step->workspace_bytes > 0;
    default: return true;
  }
}

// Each count needs programs of its own, which pays only where a nullptr argument is known to cost.
static int32_t count_buffers(const tenon_step *step, const launch *planned) {
  int32_t count = 0;
  bool has_runners = false;
  for (const operand *each = planned->operands; each < planned->operands + MAX_OPERANDS; each++) {
    const operand *first = planned->operands;
    while (first->kind != each->kind || first->index != each->index) first++;
    has_runners |= each->kind > OPERAND_TABLE;
    count += first == each && exists(step, *each) && each->kind <= OPERAND_TABLE;
  }
  count = (int32_t)tenon_max(count + has_runners, planned->least_buffers);
  const bool is_costly = ((const device *)step->instance)->nvidia_generation > 0;
  return !is_costly || count > 6 ? MAX_BUFFERS : (count > 4 ? 6 : (int32_t)tenon_max(count, 2));
}

tenon_status plan_launch(tenon_step *step, const launch *added, const void *params, size_t size) {
  launch_plan *plan = plan_of(step);
  launch *copy = plan != nullptr ? malloc(sizeof *copy) : nullptr;
  if (copy == nullptr) return no_memory(step);
  *copy = *added;
  memcpy(copy->params, params, size);
  copy->params_size = size;
  copy->buffer_count = count_buffers(step, copy);
  if (!copy->program.is_standalone) add_options(copy, " -DBUFFER_COUNT=%d", copy->buffer_count);
  for (int32_t i = 0; i < MAX_OPERANDS; i++) {
    plan->has_faults |= copy->operands[i].kind == OPERAND_FAULT;
    plan->has_counters |= copy->operands[i].kind == OPERAND_COUNTERS;
  }
  *(plan->last != nullptr ? &plan->last->next : &plan->first) = copy;
  plan->last = copy;
  return TENON_OK;
}

tenon_status plan_table(tenon_step *step, const void *data, int64_t bytes) {
  launch_plan *plan = plan_of(step);
  if (plan == nullptr) return no_memory(step);
  void *handle = nullptr;
  TENON_TRY(device_memory.allocate(step->instance, bytes, &handle));
  plan->table = handle;
  return device_memory.write(step->instance, (tenon_ref){handle, 0}, data, bytes);
}

tenon_status plan_copied_table(tenon_step *step, const void *data, int64_t bytes) {
  launch_plan *plan = plan_of(step);
  if (plan != nullptr) plan->copied_table = malloc(bytes);
  if (plan == nullptr || plan->copied_table == nullptr) return no_memory(step);
  memcpy(plan->copied_table, data, bytes);
  plan->copied_bytes = bytes;
  return TENON_OK;
}

tenon_status plan_multipliers(tenon_step *step) {
  const tenon_scaling *scaling = &step->node->scaling;
  return plan_table(step, scaling->multipliers, scaling->count * (int64_t)sizeof(float));
}

void plan_release(tenon_step *step) {
  launch_plan *plan = step->state;
  if (plan == nullptr) return;
  while (plan->first != nullptr) {
    launch *each = plan->first;
    plan->first = each->next;
    free(each);
  }
  if (plan->table != nullptr) clReleaseMemObject(plan->table);
  free(plan->copied_table);
  free(plan->hook_data);
  free(plan);
}

void add_options(launch *changed, const char *format, ...) {
  char *options = changed->program.options;
  const size_t length = strlen(options);
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(options + length, OPTIONS_SIZE - length, format, arguments);
  va_end(arguments);
}

void add_common_options(launch *changed, const tenon_node *node, tenon_dtype dtype,
                        int64_t largest) {
  for (int32_t i = 0; i < node->input_count; i++) {
    if (node->inputs[i] != nullptr) largest = tenon_max(largest, node->inputs[i]->elements);
  }
  for (int32_t i = 0; i < node->output_count; i++) {
    largest = tenon_max(largest, node->outputs[i]->elements);
  }
  // Half the range is left for indices that run past a tensor's end before they are checked.
  add_options(changed, "-cl-std=CL1.2 -w -DDTYPE=%d -DINDEX=%s", (int)dtype,
              largest < INT32_MAX / 2 ? "int" : "long");
}

int64_t usual_group_size(const device *on) {
  int64_t size = 256;
  while (size > on->max_group_size && size > 1) size /= 2;
  return size;
}

divisor make_divisor(int64_t value) {
  divisor made = {tenon_max(value, 1)};
  if (value > INT32_MAX) return made;  // only where the kernel's indices are 64-bit
  while (INT64_C(1) << made.shift < made.value) made.shift++;
  made.multiplier = (int32_t)((((INT64_C(1) << made.shift) - made.value) << 32) / made.value + 1);
  return made;
}
