// tenon-run: runs an ONNX model on .npy files.
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "model/model_files.h"
#include "model/model_times.h"
#include "options.h"
#include "report/text.h"

static const char usage[] =
    "Usage: tenon-run MODEL.onnx --input NAME=FILE.npy... [OPTION...]\n"
    "Runs an ONNX model. Symbolic dimensions take their sizes from the inputs.\n"
    "\n"
    "  --input NAME=FILE       once for each input; NAME= may be left out if there is only one\n"
    "  --output-dir=DIR        write DIR/NAME.npy for each output\n"
    "  --backend=NAME          a name or a path; the default is cpu\n"
    "  --option KEY=VALUE      for the backend, as in sweep-runner\n"
    "  --fallback=NAME         runs the nodes that the backend has no kernel for\n"
    "  --precision=f32|f16|bf16|int8\n"
    "                          of the model's f32 nodes; inputs and outputs stay as they are\n"
    "  --calibrate NAME=FILE   samples for int8, joined along the first axis or in several\n"
    "                          files; the default is the inputs\n"
    "  --time                  print the median time of a run, and what loading took\n"
    "  --profile               print the time of each node\n"
    "  --help, --version\n"
    "\n"
    "Exit status: 0, the model ran; 1, the device failed; 2, bad usage, a bad model or a bad\n"
    "input; 3, the backend or device is missing, or the model is not supported.\n";

typedef struct job {
  pool owner;
  const char **inputs, **samples, **files;  // each ends with nullptr
  tenon_option *options;
  int32_t option_count;
  const char *backend_name, *fallback_name, *folder;
  tenon_dtype dtype;
  bool times, profiles, is_answered;

  tenon_onnx_model *model;
  tenon_backend *backend, *fallbacks[2];
  tenon_profile *profile;
  model_run run;
} job;

static void append(const char **list, const char *word) {
  while (*list != nullptr) list++;
  *list = word;
}

static tenon_status read_precision(const char *word, tenon_dtype *out_dtype) {
  static const tenon_dtype dtypes[] = {TENON_F32, TENON_F16, TENON_BF16, TENON_QC8};
  name_hint hint = {.wrong = word};
  const int32_t found = hint_offer_all(&hint, TENON_NAMES("f32", "f16", "bf16", "int8"));
  if (found < 0) return hint_fail(&hint, "precision");
  *out_dtype = dtypes[found];
  return TENON_OK;
}

static tenon_status read_flag(job *work, int flag, char *value) {
  switch (flag) {
    case 'i': append(work->inputs, value); break;
    case 'c': append(work->samples, value); break;
    case 'd': work->folder = value; break;
    case 'b': work->backend_name = value; break;
    case 'f': work->fallback_name = value; break;
    case 'o': return split_pair("--option", value, &work->options[work->option_count++]);
    case 'p': return read_precision(value, &work->dtype);
    case 't': work->times = true; break;
    case 'P': work->profiles = true; break;
    case 'h': work->is_answered = fputs(usage, stdout) >= 0; break;
    case 'V': work->is_answered = printf("tenon-run %s\n", tenon_version()) >= 0; break;
    default: ENSURE(false, "--help lists the options");
  }
  return TENON_OK;
}

static tenon_status read_command_line(int argc, char **argv, job *work) {
  static const struct option flags[] = {{"input", required_argument, nullptr, 'i'},
                                        {"output-dir", required_argument, nullptr, 'd'},
                                        {"backend", required_argument, nullptr, 'b'},
                                        {"option", required_argument, nullptr, 'o'},
                                        {"fallback", required_argument, nullptr, 'f'},
                                        {"precision", required_argument, nullptr, 'p'},
                                        {"calibrate", required_argument, nullptr, 'c'},
                                        {"time", no_argument, nullptr, 't'},
                                        {"profile", no_argument, nullptr, 'P'},
                                        {"help", no_argument, nullptr, 'h'},
                                        {"version", no_argument, nullptr, 'V'},
                                        {nullptr, 0, nullptr, 0}};
  const char **lists = pool_zeros(&work->owner, 3 * (int64_t)argc, sizeof(char *));
  work->options = pool_zeros(&work->owner, argc, sizeof(tenon_option));
  if (lists == nullptr || work->options == nullptr) return out_of_memory();
  work->inputs = lists;
  work->samples = work->inputs + argc;
  work->files = work->samples + argc;
  for (int flag = 0;
       !work->is_answered && (flag = getopt_long(argc, argv, "h", flags, nullptr)) != -1;)
    TENON_TRY(read_flag(work, flag, optarg));
  if (work->is_answered) return TENON_OK;
  ENSURE(optind == argc - 1, "name one model; --help says more");
  ENSURE(work->samples[0] == nullptr || work->dtype == TENON_QC8,
         "--calibrate needs --precision=int8");
  work->files[0] = argv[optind];
  return TENON_OK;
}

static void print_warning(void *user, tenon_log_level level, const char *message) {
  if (level == TENON_LOG_WARNING) print_texts(stderr, TEXT_TERMINAL, "warning: %s\n", message);
}

static tenon_status open_backends(job *work) {
  tenon_backend_options settings = {TENON_SIZED(tenon_backend_options), .options = work->options,
                                    .option_count = work->option_count, .log = print_warning};
  TENON_TRY(tenon_backend_open(work->backend_name, &settings, &work->backend));
  settings.ignore_unknown_options = true;
  return work->fallback_name != nullptr
             ? tenon_backend_open(work->fallback_name, &settings, work->fallbacks)
             : TENON_OK;
}

// How many tensors like `wanted` lie along the first axis of `own`, or 0 if it is not made of them.
static int64_t count_joined(const tenon_type *own, const tenon_type *wanted) {
  tenon_type part = *own;
  const bool divides =
      own->rank > 0 && wanted->shape[0] > 0 && own->shape[0] % wanted->shape[0] == 0;
  if (divides) part.shape[0] = wanted->shape[0];
  if (part.dtype != wanted->dtype || part.rank != wanted->rank ||
      memcmp(part.shape, wanted->shape, sizeof part.shape) != 0)
    return 0;
  return divides ? own->shape[0] / wanted->shape[0] : 1;
}

// `files` and `inputs` have one item for each input of the model.
static tenon_status profile_files(job *work, const tenon_onnx_input *files,
                                  const tenon_onnx_input *inputs) {
  tenon_onnx_input *joined = nullptr;
  tenon_onnx_input *ports = nullptr;
  TENON_TRY(select_ports(work->model, files, &work->owner, &joined));
  TENON_TRY(select_ports(work->model, inputs, &work->owner, &ports));
  const int64_t count = ports->name != nullptr ? count_joined(&joined->type, &ports->type) : 1;
  for (int32_t i = 0; ports[i].name != nullptr; i++) {
    const int64_t own = count_joined(&joined[i].type, &ports[i].type);
    ENSURE(own > 0,
           "'%.200s' needs the dtype and shape of that input, or a multiple of its first axis",
           ports[i].name);
    ENSURE(own == count, "'%.200s' and '%.200s' have different numbers of samples", ports->name,
           ports[i].name);
  }
  for (int64_t sample = 0; sample < count; sample++) {
    for (int32_t i = 0; ports[i].name != nullptr; i++) {
      tenon_tensor one;
      TENON_TRY(tenon_tensor_describe(&ports[i].type, &one));
      ports[i].data = (const char *)joined[i].data + sample * one.bytes;
    }
    TENON_TRY(bind_model_inputs(tenon_profile_context(work->profile), ports));
    TENON_TRY(tenon_profile_run(work->profile));
  }
  return TENON_OK;
}

static tenon_status calibrate(job *work, const model_samples *inputs) {
  model_samples samples = *inputs;
  if (work->samples[0] != nullptr)
    TENON_TRY(
        read_model_samples(work->model, "--calibrate", work->samples, &work->owner, &samples));
  TENON_TRY(tenon_profile_create(work->run.function, work->backend, &work->profile));
  const int64_t width = count_model_inputs(work->model);
  for (int64_t i = 0; i < samples.count; i++) {
    TENON_TRY(in_context(profile_files(work, &samples.inputs[i * width], inputs->inputs),
                         "--calibrate, file %" PRId64, i + 1));
  }
  return TENON_OK;
}

static tenon_status prepare(job *work) {
  model_samples inputs;
  TENON_TRY(tenon_onnx_open(work->files[0], &work->model));
  TENON_TRY(read_model_samples(work->model, "--input", work->inputs, &work->owner, &inputs));
  ENSURE(inputs.count == 1, "--input gives several files for one name");
  const tenon_onnx_options options = {TENON_SIZED(tenon_onnx_options), inputs.inputs,
                                      count_model_inputs(work->model)};
  TENON_TRY(in_context(model_run_build(&work->run, work->model, &options), "%s", work->files[0]));
  TENON_TRY(open_backends(work));
  if (work->dtype == TENON_QC8) TENON_TRY(calibrate(work, &inputs));
  const tenon_convert_options narrow = {TENON_SIZED(tenon_convert_options), work->dtype,
                                        work->profile};
  if (work->dtype != TENON_F32)
    TENON_TRY(tenon_function_convert(work->run.function, &narrow, &work->run.function));
  tenon_profile_destroy(work->profile);
  work->profile = nullptr;
  for (const char **word = work->inputs; *word != nullptr; word++)
    append(work->files, sample_path(work->model, *word));
  for (const char **word = work->samples; *word != nullptr; word++)
    append(work->files, sample_path(work->model, *word));
  tenon_onnx_input *ports = nullptr;
  TENON_TRY(select_ports(work->model, inputs.inputs, &work->owner, &ports));
  tenon_onnx_close(work->model);
  work->model = nullptr;
  const tenon_compile_options compile = {TENON_SIZED(tenon_compile_options),
                                         .fallbacks = work->fallbacks};
  TENON_TRY(model_run_compile(&work->run, work->backend, &compile));
  return bind_model_inputs(work->run.context, ports);
}

static tenon_status run(job *work) {
  const double start = seconds_now();
  TENON_TRY(prepare(work));
  const double loading = seconds_now() - start;
  TENON_TRY(tenon_run(work->run.context));
  if (work->folder != nullptr)
    TENON_TRY(write_model_outputs(&work->run, work->folder, work->files));
  if (work->profiles) TENON_TRY(print_profile(&work->run));
  if (work->times) TENON_TRY(print_time(&work->run, loading));
  if (work->folder == nullptr && !work->profiles && !work->times)
    (void)puts("The model ran. To keep its outputs, give --output-dir.");
  ENSURE(fflush(stdout) == 0, "cannot write to standard output");
  return TENON_OK;
}

int main(int argc, char **argv) {
  job work = {.backend_name = "cpu", .dtype = TENON_F32};
  tenon_status status = read_command_line(argc, argv, &work);
  if (status == TENON_OK && !work.is_answered) status = run(&work);
  const sweep_exit verdict =
      status != TENON_OK ? sweep_complain("tenon-run", status) : SWEEP_PASSED;
  tenon_profile_destroy(work.profile);
  model_run_free(&work.run);
  tenon_backend_close(work.backend);
  tenon_backend_close(work.fallbacks[0]);
  tenon_onnx_close(work.model);
  pool_free(&work.owner);
  return (int)(status == TENON_DEVICE_ERROR ? SWEEP_FAILED : verdict);
}
