// The whole-function entries. Arguments are set when buffers change, so a run only enqueues.
#include <stdlib.h>
#include <string.h>

#include "launch.h"

typedef struct program {
  device *on;
  const tenon_step *const *steps;
  int64_t step_count;
  int64_t launch_count;
  bool has_faults;
  // Of a runner's buffer, which has the counters, a fault_record for each step, the steps' copied
  // tables, and their bound tables.
  int64_t faults_offset, copied_offset, bound_offset, own_bytes;
} program;

// Kernel objects hold their arguments, so each runner has its own.
typedef struct runner {
  const program *source;
  cl_mem own;  // one buffer costs a launch less than several
  char *own_copy;
  cl_command_queue timed_queue;  // made by the first timed run
  struct {
    cl_kernel kernel;
    size_t items, group_size;
    const launch_hooks *hooks;
    void *hook_state;
    cl_event event;  // during a timed run
  } launches[];
} runner;

static const launch_plan *plan_at(const program *source, int64_t step) {
  return source->steps[step]->state;
}

static int64_t room_for(int64_t bytes) {
  return tenon_round_up(bytes, LINE_BYTES);
}

static void lay_out(program *created) {
  bool has_counters = false;
  int64_t copied_bytes = 0;
  int64_t bound_bytes = 0;
  for (int64_t i = 0; i < created->step_count; i++) {
    const launch_plan *plan = plan_at(created, i);
    created->has_faults |= plan->has_faults;
    has_counters |= plan->has_counters;
    copied_bytes += room_for(plan->copied_bytes);
    bound_bytes += plan->bound_bytes;
  }
  const int64_t fault_count = created->has_faults ? created->step_count : 0;
  created->faults_offset = has_counters ? sizeof(cl_uint[COUNTERS]) : 0;
  created->copied_offset =
      created->faults_offset + room_for(fault_count * (int64_t)sizeof(fault_record));
  created->bound_offset = created->copied_offset + copied_bytes;
  created->own_bytes = created->bound_offset + bound_bytes;
}

static tenon_status build_all(program *created) {
  for (int64_t i = 0; i < created->step_count; i++) {
    for (const launch *each = plan_at(created, i)->first; each != nullptr; each = each->next) {
      created->launch_count++;
    }
  }
  program_request **requests = calloc(created->launch_count + 1, sizeof(program_request *));
  if (requests == nullptr) return device_check(created->on, CL_OUT_OF_HOST_MEMORY, "compiling");
  program_request **next = requests;
  for (int64_t i = 0; i < created->step_count; i++) {
    for (launch *each = plan_at(created, i)->first; each != nullptr; each = each->next) {
      *next++ = &each->program;
    }
  }
  const tenon_status status = build_programs(created->on, requests, created->launch_count);
  free(requests);
  return status;
}

static tenon_status compile(void *instance, const tenon_step *const *steps, int64_t count,
                            void **out_program) {
  program *created = malloc(sizeof *created);
  if (created == nullptr) return device_check(instance, CL_OUT_OF_HOST_MEMORY, "compiling");
  *created = (program){.on = instance, .steps = steps, .step_count = count};
  lay_out(created);
  const tenon_status status = build_all(created);
  if (status != TENON_OK) {
    free(created);
    return status;
  }
  *out_program = created;
  return TENON_OK;
}

static void destroy_runner(void *handle) {
  runner *self = handle;
  for (int64_t i = 0; i < self->source->launch_count; i++) {
    if (self->launches[i].kernel != nullptr) clReleaseKernel(self->launches[i].kernel);
    if (self->launches[i].hook_state != nullptr)
      self->launches[i].hooks->release(self->launches[i].hook_state);
  }
  if (self->own != nullptr) clReleaseMemObject(self->own);
  if (self->timed_queue != nullptr) clReleaseCommandQueue(self->timed_queue);
  free(self->own_copy);
  free(self);
}

static cl_int create_own_buffer(runner *self) {
  const program *source = self->source;
  if (source->own_bytes == 0) return CL_SUCCESS;
  self->own_copy = calloc(source->own_bytes, 1);
  if (self->own_copy == nullptr) return CL_OUT_OF_HOST_MEMORY;
  char *next = self->own_copy + source->copied_offset;
  for (int64_t i = 0; i < source->step_count; i++) {
    const launch_plan *plan = plan_at(source, i);
    if (plan->copied_table != nullptr) memcpy(next, plan->copied_table, plan->copied_bytes);
    next += room_for(plan->copied_bytes);
  }
  cl_int result = CL_SUCCESS;
  self->own = clCreateBuffer(source->on->context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR,
                             source->own_bytes, self->own_copy, &result);
  return result;
}

static cl_int create_kernels(runner *self) {
  const program *source = self->source;
  cl_int result = CL_SUCCESS;
  int64_t index = 0;
  for (int64_t i = 0; i < source->step_count; i++) {
    for (const launch *each = plan_at(source, i)->first; each != nullptr && result == CL_SUCCESS;
         each = each->next) {
      self->launches[index].hooks = plan_at(source, i)->hooks;
      self->launches[index++].kernel = clCreateKernel(each->program.built, each->kernel, &result);
    }
  }
  return result == CL_SUCCESS ? create_own_buffer(self) : result;
}

static tenon_status create_runner(void *handle, void **out_runner) {
  const program *source = handle;
  runner *self = calloc(1, sizeof *self + source->launch_count * sizeof self->launches[0]);
  if (self == nullptr) return device_check(source->on, CL_OUT_OF_HOST_MEMORY, "creating kernels");
  self->source = source;
  const cl_int result = create_kernels(self);
  if (result != CL_SUCCESS) {
    destroy_runner(self);
    return device_check(source->on, result, "creating kernels");
  }
  *out_runner = self;
  return TENON_OK;
}

// Where binding has got to.
typedef struct position {
  int64_t step, launch, copied_offset, bound_offset;
} position;

static tenon_ref locate(const runner *self, position at, const tenon_call *call, operand wanted) {
  const tenon_ref none = {nullptr, 0};
  switch (wanted.kind) {
    case OPERAND_NONE: return none;
    case OPERAND_INPUT:
    case OPERAND_BUFFER:
      return wanted.index < call->step->node->input_count ? call->inputs[wanted.index] : none;
    case OPERAND_OUTPUT:
      return wanted.index < call->step->node->output_count ? call->outputs[wanted.index] : none;
    case OPERAND_WORKSPACE: return call->step->workspace_bytes > 0 ? call->workspace : none;
    case OPERAND_TABLE: return (tenon_ref){plan_at(self->source, at.step)->table, 0};
    case OPERAND_COPIED_TABLE: return (tenon_ref){self->own, at.copied_offset};
    case OPERAND_BOUND_TABLE: return (tenon_ref){self->own, at.bound_offset};
    case OPERAND_COUNTERS: return (tenon_ref){self->own, 0};
    default:
      return (tenon_ref){self->own,
                         self->source->faults_offset + at.step * (int64_t)sizeof(fault_record)};
  }
}

static cl_int set_arguments(runner *self, position at, const tenon_call *call, const launch *each) {
  cl_kernel kernel = self->launches[at.launch].kernel;
  self->launches[at.launch].items = each->groups * each->group_size;
  self->launches[at.launch].group_size = each->group_size;
  cl_mem buffers[MAX_BUFFERS + MAX_OPERANDS] = {nullptr};
  cl_long places[MAX_OPERANDS];
  int32_t place_count = 0;
  int32_t buffer_count = each->buffer_count;
  for (int32_t i = 0; i < MAX_OPERANDS && each->operands[i].kind != OPERAND_END; i++) {
    const tenon_ref ref = locate(self, at, call, each->operands[i]);
    if (each->operands[i].kind == OPERAND_BUFFER) {
      buffers[buffer_count++] = ref.data;
      continue;
    }
    cl_long number = 0;
    while (ref.data != nullptr && buffers[number] != nullptr && buffers[number] != ref.data)
      number++;
    if (ref.data != nullptr) buffers[number] = ref.data;
    places[place_count++] = number << PLACE_SHIFT | (ref.offset + each->operands[i].offset);
  }
  cl_int result = clSetKernelArg(kernel, 0, each->params_size, each->params);
  if (result == CL_SUCCESS)
    result = clSetKernelArg(kernel, 1, place_count * sizeof *places, places);
  for (int32_t i = 0; i < buffer_count && result == CL_SUCCESS; i++)
    result = clSetKernelArg(kernel, 2 + i, sizeof(cl_mem), &buffers[i]);
  return result;
}

static tenon_status bind(void *handle, const tenon_call *const *calls) {
  runner *self = handle;
  const program *source = self->source;
  for (position at = {0, 0, source->copied_offset, source->bound_offset};
       at.step < source->step_count; at.step++) {
    const launch_plan *plan = plan_at(source, at.step);
    int64_t progress = 0;
    for (const launch *each = plan->first; each != nullptr; each = each->next, at.launch++) {
      if (plan->hooks != nullptr) {
        TENON_TRY(plan->hooks->bind(calls[at.step], self->launches[at.launch].kernel,
                                    &self->launches[at.launch].hook_state));
        continue;
      }
      launch adjusted = *each;
      if (plan->arrange != nullptr)
        plan->arrange(calls[at.step], &adjusted, self->own_copy + at.bound_offset, &progress);
      TENON_TRY(device_check(source->on, set_arguments(self, at, calls[at.step], &adjusted),
                             "setting a kernel's arguments"));
    }
    at.copied_offset += room_for(plan->copied_bytes);
    at.bound_offset += plan->bound_bytes;
  }
  const int64_t start = source->bound_offset;
  if (start == source->own_bytes) return TENON_OK;
  return device_memory.write(source->on, (tenon_ref){self->own, start}, self->own_copy + start,
                             source->own_bytes - start);
}

static tenon_status enqueue(runner *self, cl_command_queue queue, bool is_timed) {
  for (int64_t i = 0; i < self->source->launch_count; i++) {
    cl_kernel kernel = self->launches[i].kernel;
    cl_event *event = is_timed ? &self->launches[i].event : nullptr;
    cl_int result = CL_SUCCESS;
    if (self->launches[i].hooks != nullptr) {
      result = self->launches[i].hooks->enqueue(self->launches[i].hook_state, kernel, queue, event);
    } else if (self->launches[i].items > 0) {
      result = clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &self->launches[i].items,
                                      &self->launches[i].group_size, 0, nullptr, event);
    }
    TENON_TRY(device_check(self->source->on, result, "launching a kernel"));
  }
  return TENON_OK;
}

static tenon_status run(void *handle) {
  runner *self = handle;
  return enqueue(self, self->source->on->queue, false);
}

// Adds the time of the event's kernel, and releases the event.
static cl_int collect_time(cl_event *event, double *seconds) {
  if (*event == nullptr) return CL_SUCCESS;
  cl_ulong start = 0;
  cl_ulong end = 0;
  cl_int result =
      clGetEventProfilingInfo(*event, CL_PROFILING_COMMAND_START, sizeof start, &start, nullptr);
  if (result == CL_SUCCESS)
    result = clGetEventProfilingInfo(*event, CL_PROFILING_COMMAND_END, sizeof end, &end, nullptr);
  clReleaseEvent(*event);
  *event = nullptr;
  *seconds += 1e-9 * (double)(end - start);
  return result;
}

// On a queue of its own, since one that keeps times slows every launch.
static tenon_status run_timed(void *handle, double *out_seconds) {
  runner *self = handle;
  const program *source = self->source;
  const device *on = source->on;
  cl_int result = CL_SUCCESS;
  if (self->timed_queue == nullptr)
    self->timed_queue =
        clCreateCommandQueue(on->context, on->id, CL_QUEUE_PROFILING_ENABLE, &result);
  TENON_TRY(device_check(on, result, "creating a queue"));
  const tenon_status status = enqueue(self, self->timed_queue, true);
  result = clFinish(self->timed_queue);
  for (int64_t step = 0, index = 0; step < source->step_count; step++) {
    out_seconds[step] = 0;
    for (const launch *each = plan_at(source, step)->first; each != nullptr; each = each->next) {
      const cl_int collected = collect_time(&self->launches[index++].event, &out_seconds[step]);
      if (result == CL_SUCCESS) result = collected;
    }
  }
  return status != TENON_OK ? status : device_check(on, result, "timing kernels");
}

static tenon_status check(void *handle) {
  const runner *self = handle;
  const program *source = self->source;
  if (!source->has_faults) return TENON_OK;
  const tenon_ref faults = {self->own, source->faults_offset};
  fault_record *seen = (fault_record *)(self->own_copy + faults.offset);
  const int64_t bytes = source->step_count * (int64_t)sizeof(fault_record);
  TENON_TRY(device_memory.read(source->on, seen, faults, bytes));
  for (int64_t i = 0; i < source->step_count; i++) {
    const fault_record fault = seen[i];
    if (fault.kind == 0) continue;
    for (int64_t later = i; later < source->step_count; later++) seen[later].kind = 0;
    TENON_TRY(device_memory.write(source->on, faults, seen, bytes));
    return source->on->host->reject(source->steps[i]->node, (tenon_fault)fault.kind, fault.position,
                                    fault.value);
  }
  return TENON_OK;
}

const tenon_compiler launch_compiler = {.struct_size = sizeof(tenon_compiler),
                                        .compile = compile,
                                        .destroy_program = free,
                                        .create_runner = create_runner,
                                        .destroy_runner = destroy_runner,
                                        .bind = bind,
                                        .run = run,
                                        .check = check,
                                        .run_timed = run_timed};
