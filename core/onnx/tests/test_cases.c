// test-onnx-cases BACKEND LEAST PATTERN runs ONNX's own test cases in the folders that match. Each
// must pass or be refused as unsupported, and at least LEAST must pass.
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "operand.h"

enum { MAX_PORTS = 16 };

typedef struct test_case {
  const char *folder;
  tenon_onnx_model *model;
  tenon_module *module;
  tenon_executable *executable;
  tenon_context *context;
  Onnx__TensorProto *files[2 * MAX_PORTS];
  int32_t file_count;
} test_case;

// These cases store bf16 as uint16.
static tenon_status load(test_case *run, const char *kind, int32_t index, tenon_dtype dtype,
                         tenon_tensor *out_tensor) {
  static uint8_t bytes[1 << 24];
  char path[PATH_MAX];
  (void)snprintf(path, sizeof path, "%s/test_data_set_0/%s_%d.pb", run->folder, kind, index);
  FILE *file = index < MAX_PORTS ? fopen(path, "rbe") : nullptr;
  ENSURE(file != nullptr, "cannot read %s", path);
  Onnx__TensorProto *proto =
      onnx__tensor_proto__unpack(nullptr, fread(bytes, 1, sizeof bytes, file), bytes);
  (void)fclose(file);
  ENSURE(proto != nullptr, "cannot parse %s", path);
  run->files[run->file_count++] = proto;
  if (dtype == TENON_BF16) proto->data_type = ONNX__TENSOR_PROTO__DATA_TYPE__BFLOAT16;
  return read_tensor(run->model, proto, out_tensor);
}

static const tenon_tensor *find_port(const tenon_executable *executable, const char *name) {
  const tenon_port_info *port = tenon_executable_port(executable, 0);
  for (int64_t i = 1; strcmp(port->name, name) != 0; i++)
    port = tenon_executable_port(executable, i);
  return port->tensor;
}

// ONNX's own tolerances.
static tenon_status compare(const tenon_tensor *wanted, const void *got) {
  const tenon_dtype dtype = wanted->type.dtype;
  const bool is_exact = !tenon_dtype_in(dtype, TENON_DTYPES_FLOAT);
  const double relative = is_exact ? 0 : dtype == TENON_BF16 ? 0x1p-7 : 1e-3;
  const double absolute = is_exact ? 0 : 1e-7;
  for (int64_t i = 0; i < wanted->elements; i++) {
    double values[2];
    tenon_widen(dtype, (const char *)got + i * tenon_dtype_size(dtype), 1, &values[0]);
    tenon_widen(dtype, (const char *)wanted->data + i * tenon_dtype_size(dtype), 1, &values[1]);
    ENSURE(values[0] == values[1] || (isnan(values[0]) && isnan(values[1])) ||
               (isfinite(values[1]) &&
                fabs(values[0] - values[1]) <= absolute + relative * fabs(values[1])),
           "element %" PRId64 " is %.9g, not %.9g", i, values[0], values[1]);
  }
  return TENON_OK;
}

static tenon_status check_outputs(test_case *run) {
  tenon_tensor wanted[MAX_PORTS];
  void *got[MAX_PORTS];
  int32_t count = 0;
  for (const tenon_onnx_port *port; (port = tenon_onnx_output_at(run->model, count)); count++) {
    TENON_TRY(load(run, "output", count, port->type.dtype, &wanted[count]));
    const tenon_tensor *own = find_port(run->executable, port->name);
    ENSURE(
        same_shape(&own->type, &wanted[count].type) && own->type.dtype == wanted[count].type.dtype,
        "%s is %s, not %s", port->name, print_type(&own->type).text,
        print_type(&wanted[count].type).text);
    got[count] = allocate_in(&run->model->owner, own->bytes, 1);
    TENON_TRY(tenon_bind_output(run->context, port->name, got[count], own->bytes));
  }
  TENON_TRY(tenon_run(run->context));
  for (int32_t i = 0; i < count; i++) TENON_TRY(compare(&wanted[i], got[i]));
  return TENON_OK;
}

static tenon_status run_case(test_case *run, const char *path, tenon_backend *backend) {
  TENON_TRY(tenon_onnx_open(path, &run->model));
  tenon_onnx_input inputs[MAX_PORTS];
  tenon_tensor tensors[MAX_PORTS];
  int32_t count = 0;
  for (const tenon_onnx_port *port; (port = tenon_onnx_input_at(run->model, count)); count++) {
    TENON_TRY(load(run, "input", count, port->type.dtype, &tensors[count]));
    inputs[count] = (tenon_onnx_input){port->name, tensors[count].type, tensors[count].data};
  }
  tenon_function *function = nullptr;
  TENON_TRY(tenon_module_create(&run->module));
  const tenon_onnx_options options = {TENON_SIZED(tenon_onnx_options), inputs, count};
  TENON_TRY(tenon_onnx_build(run->model, run->module, &options, &function));
  TENON_TRY(tenon_compile(function, backend, nullptr, &run->executable));
  TENON_TRY(tenon_context_create(run->executable, &run->context));
  for (int32_t i = 0; i < count; i++) {
    if (!tenon_onnx_input_at(run->model, i)->needs_values)
      TENON_TRY(tenon_bind_input(run->context, inputs[i].name, inputs[i].data, tensors[i].bytes));
  }
  return check_outputs(run);
}

int main(int argc, char **argv) {
  tenon_backend *backend = nullptr;
  glob_t found;
  if (argc != 4 || tenon_backend_open(argv[1], nullptr, &backend) != TENON_OK ||
      glob(argv[3], GLOB_BRACE, nullptr, &found) != 0) {
    printf("usage: test-onnx-cases BACKEND LEAST PATTERN\n%s\n", tenon_error_message());
    return 2;
  }
  long passed = 0;
  long refused = 0;
  long unclaimed = 0;
  long failed = 0;
  for (char **folder = found.gl_pathv; *folder != nullptr; folder++) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/model.onnx", *folder);
    if (access(path, R_OK) != 0) continue;
    test_case run = {*folder};
    tenon_status status = run_case(&run, path, backend);
    // Four cases give CastLike an input of another shape than their own model declares.
    if (status == TENON_INVALID && strstr(tenon_error_message(), "input 'like': it is") != nullptr)
      status = TENON_UNSUPPORTED;
    if (status == TENON_OK) {
      passed++;
    } else if (status == TENON_UNSUPPORTED &&
               strstr(tenon_error_message(), " operator ") != nullptr) {
      unclaimed++;
    } else {
      *(status == TENON_UNSUPPORTED ? &refused : &failed) += 1;
      printf("%s %s: %s\n", status == TENON_UNSUPPORTED ? "refused" : "FAILED",
             strrchr(*folder, '/') + 1, tenon_error_message());
    }
    while (run.file_count > 0)
      onnx__tensor_proto__free_unpacked(run.files[--run.file_count], nullptr);
    tenon_context_destroy(run.context);
    tenon_executable_destroy(run.executable);
    tenon_module_destroy(run.module);
    tenon_onnx_close(run.model);
  }
  printf("%ld passed, %ld failed, %ld refused, %ld with other operators\n", passed, failed, refused,
         unclaimed);
  globfree(&found);
  tenon_backend_close(backend);
  return failed > 0 || passed < strtol(argv[2], nullptr, 10);
}
