#include "user_kernels.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "reading/json_file.h"
#include "user_launch.h"

static tenon_status describe_launch(const manifest_entry *entry, launch *out) {
  const user_kernels *owner = (const user_kernels *)entry->owner;
  const char *options = cJSON_GetStringValue(member(entry->json, "options"));
  *out = (launch){
      .program = {.sources = {(const unsigned char *)owner->source}, .is_standalone = true},
      .kernel = member(entry->json, "symbol")->valuestring};
  add_options(out, "-cl-kernel-arg-info %s", options != nullptr ? options : "");
  ENSURE(strlen(out->program.options) < OPTIONS_SIZE - 1, "options is too long");
  return TENON_OK;
}

// Without a node, it gives just the arguments' types.
static tenon_status read_launch(node_scope *within, user_launch *out) {
  call_list calls;
  const tenon_status status = read_calls(within, CALL_KERNEL, &calls);
  out->count = status == TENON_OK ? calls.width : 0;
  for (int32_t i = 0; i < out->count; i++) out->arguments[i] = calls.arguments[i];
  free(calls.arguments);
  TENON_TRY(status);
  return read_work_range(within, &out->range);
}

static tenon_status plan_entry(const manifest_entry *entry, tenon_step *step) {
  launch pass;
  TENON_TRY(describe_launch(entry, &pass));
  TENON_TRY(plan_launch(step, &pass, "", 0));
  launch_plan *plan = step->state;
  plan->hooks = &user_launch_hooks;
  plan->hook_data = malloc(sizeof(user_launch));
  if (plan->hook_data == nullptr) return out_of_memory();
  node_scope within;
  TENON_TRY(node_scope_start(entry, step->node, &within));
  TENON_TRY(read_size(&within, entry->json, "workspace", &step->workspace_bytes));
  TENON_TRY(read_launch(&within, plan->hook_data));
  return step->node->scaling.count > 0 ? plan_multipliers(step) : TENON_OK;
}

static tenon_status prepare(tenon_step *step) {
  return in_entry(plan_entry(step->kernel->data, step), step->kernel->data);
}

// A driver takes any bytes of the right size, and would read a number as a buffer.
static tenon_status check_parameter(cl_kernel kernel, int32_t index, argument_type given) {
  static const char *const numbers[] = {"char", "uchar", "short", "ushort", "int",  "uint",
                                        "long", "ulong", "float", "double", nullptr};
  cl_kernel_arg_address_qualifier space = 0;
  char type[NAME_SIZE] = "";
  if (clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_ADDRESS_QUALIFIER, sizeof space, &space,
                         nullptr) != CL_SUCCESS ||
      clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_TYPE_NAME, sizeof type, type, nullptr) !=
          CL_SUCCESS)
    return TENON_OK;
  int32_t wanted = space == CL_KERNEL_ARG_ADDRESS_LOCAL ? ARGUMENT_LOCAL : ARGUMENT_POINTER;
  if (space == CL_KERNEL_ARG_ADDRESS_PRIVATE)
    wanted = hint_offer_all(&(name_hint){.wrong = type}, numbers);
  ENSURE(wanted >= 0 || given < ARGUMENT_POINTER, "the kernel takes a %s here, which is no pointer",
         type);
  ENSURE(wanted < 0 || wanted == (int32_t)given,
         "the kernel takes %s here, which is '%s' and not '%s'", type, argument_keys[wanted],
         argument_keys[given]);
  return TENON_OK;
}

static tenon_status check_signature(const manifest_entry *entry, cl_kernel kernel) {
  node_scope within;
  user_launch given;
  TENON_TRY(node_scope_start(entry, nullptr, &within));
  TENON_TRY(read_launch(&within, &given));
  cl_uint count = 0;
  (void)clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, nullptr);
  ENSURE(count == (cl_uint)given.count, "args has %d items, but the kernel takes %u", given.count,
         count);
  for (int32_t i = 0; i < given.count; i++)
    TENON_TRY(
        in_context(check_parameter(kernel, i, given.arguments[i].type), "args: item %d", i + 1));
  return TENON_OK;
}

static tenon_status explain_missing(cl_program program, const char *symbol) {
  char names[4096] = "";
  (void)clGetProgramInfo(program, CL_PROGRAM_KERNEL_NAMES, sizeof names, names, nullptr);
  name_hint hint = {.wrong = symbol};
  for (char *rest = names; rest != nullptr && *rest != '\0';) {
    const char *name = strsep(&rest, ";");
    ENSURE(!hint_offer(&hint, name), "a symbol's letter case counts: the source has '%s'", name);
  }
  return hint_fail(&hint, "symbol");
}

static tenon_status build_entry(device *on, const manifest_entry *entry) {
  launch pass;
  TENON_TRY(describe_launch(entry, &pass));
  // The fault is the file's, and not the device's.
  if (build_programs(on, (program_request *[]){&pass.program}, 1) != TENON_OK)
    return in_context(TENON_INVALID, "%s", entry->owner->source);
  cl_int result = CL_SUCCESS;
  cl_kernel kernel = clCreateKernel(pass.program.built, pass.kernel, &result);
  if (result == CL_INVALID_KERNEL_NAME) return explain_missing(pass.program.built, pass.kernel);
  TENON_TRY(device_check(on, result, "creating a kernel"));
  const tenon_status status = check_signature(entry, kernel);
  clReleaseKernel(kernel);
  return status;
}

static tenon_status add_row(device *on, const manifest_entry *entry, tenon_kernel *rows,
                            int32_t *count) {
  for (const tenon_kernel *row = rows; row < rows + *count; row++) {
    ENSURE(strcmp(row->op, entry->row.op) != 0 || strcasecmp(row->name, entry->row.name) != 0,
           "the backend has a variant of this name already; give it another 'name'");
  }
  TENON_TRY(build_entry(on, entry));
  rows[*count] = entry->row;
  rows[(*count)++].prepare = prepare;
  return TENON_OK;
}

tenon_status user_kernels_load(device *on, const char *path, user_kernels *out, tenon_kernel *rows,
                               int32_t *count) {
  const manifest *described = &out->described;
  report_errors_to(on->host);
  TENON_TRY(manifest_load(on->host, path, &out->described));
  if (described->source == nullptr) {
    on->host->log(on->host, TENON_LOG_WARNING,
                  "opencl takes no kernel from %s, which is for the backend extern", path);
    return TENON_OK;
  }
  char file[PATH_MAX];
  size_t size = 0;
  manifest_locate(described, described->source, file);
  TENON_TRY(in_context(text_load(file, &out->source, &size), "%s: source: %s", path, file));
  ENSURE(strlen(out->source) == size, "%s has a NUL byte; it must be text, saved as UTF-8", file);
  for (const manifest_entry *entry = described->entries;
       entry < described->entries + described->entry_count; entry++)
    TENON_TRY(in_entry(add_row(on, entry, rows, count), entry));
  return TENON_OK;
}

void user_kernels_free(user_kernels *loaded) {
  manifest_free(&loaded->described);
  free(loaded->source);
}
