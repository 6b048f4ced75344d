#include "report/dump.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "npy.h"

tenon_status make_folder(const char *path) {
  char partial[PATH_MAX];
  ENSURE(path[0] != '\0' && snprintf(partial, sizeof partial, "%s/", path) < PATH_MAX,
         "a folder's name is empty or too long");
  for (char *slash = strchr(partial + 1, '/'); slash != nullptr; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    struct stat facts;
    ENSURE(mkdir(partial, 0777) == 0 ||
               (errno == EEXIST && stat(partial, &facts) == 0 && S_ISDIR(facts.st_mode)),
           "cannot make the folder %s: %s", partial, strerror(errno));
    *slash = '/';
  }
  return TENON_OK;
}

static tenon_status write_tensor(const char *folder, const char *name, const char *suffix,
                                 tenon_tensor tensor, const void *data, bool as_complex) {
  char path[PATH_MAX + 64];
  (void)snprintf(path, sizeof path, "%s/%s%s.npy", folder, name, suffix);
  tensor.data = data;
  return npy_write(path, &tensor, as_complex);
}

static tenon_status write_quantization(const char *folder, const char *name,
                                       const tenon_type *type) {
  if (!tenon_dtype_in(type->dtype, TENON_DTYPES_QUANTIZED)) return TENON_OK;
  const tenon_quantization *quantization = &type->quantization;
  const bool per_channel = type->dtype == TENON_QC8;
  const int64_t count = per_channel ? type->shape[quantization->channel_axis] : 1;
  TENON_TRY(write_tensor(folder, name, ".scale",
                         (tenon_tensor){{TENON_F32, per_channel, {count}}, count, 4 * count},
                         per_channel ? quantization->channel_scales : &quantization->scale, false));
  return write_tensor(folder, name, ".zero_point", (tenon_tensor){{TENON_I32}, 1, 4},
                      &quantization->zero_point, false);
}

// An fft's reference stays in f64.
static tenon_status write_output(const char *folder, const trial *source, int32_t index,
                                 const view *got, pool *owner) {
  const problem *drawn = &source->problem;
  const char *name = drawn->op->outputs[index];
  tenon_tensor tensor = drawn->outputs[index];
  void *gathered = pool_take(owner, got->is_packed ? 0 : tensor.bytes);
  if (gathered == nullptr) return out_of_memory();
  TENON_TRY(write_tensor(folder, name, "", tensor, view_read(got, 0, got->values, gathered),
                         is_complex(drawn, true)));
  TENON_TRY(write_quantization(folder, name, &tensor.type));
  const bool is_wide = drawn->judge == JUDGE_FFT;
  if (is_wide) tensor.type.dtype = TENON_F64;
  if (is_wide) tensor.bytes = tensor.elements * (int64_t)sizeof(double);
  return write_tensor(folder, name, ".ref", tensor,
                      is_wide ? source->unrounded : source->reference[index],
                      is_complex(drawn, true));
}

tenon_status dump_result(const char *root, const sweep_case *checked, const trial *source,
                         const view *results, result *dumped) {
  const problem *drawn = &source->problem;
  char label[128];
  (void)snprintf(label, sizeof label, "%.40s-%.60s",
                 tenon_backend_describe(dumped->target->backend)->name,
                 dumped->variant != nullptr ? dumped->variant->name : "none");
  for (char *each = label; *each != '\0'; each++)
    *each = isalnum((unsigned char)*each) || *each == '-' ? *each : '_';
  // The hash covers the data too, so a run with another seed does not overwrite this one's files.
  const uint64_t hash = XXH3_64bits_withSeed(checked->id, strlen(checked->id), source->seed) ^
                        XXH3_64bits(dumped->target->given, strlen(dumped->target->given));
  char *folder = dumped->dump;
  (void)snprintf(folder, sizeof dumped->dump, "%s/%s-%016" PRIx64 "-%s", root, drawn->op->name,
                 hash, label);
  TENON_TRY(make_folder(folder));
  for (const problem_input *input = drawn->inputs; input < drawn->inputs + drawn->input_count;
       input++) {
    if (input->is_absent) continue;
    TENON_TRY(write_tensor(folder, input->name, input->role == ROLE_OLD_OUTPUT ? ".old" : "",
                           input->tensor, input->tensor.data, is_complex(drawn, false)));
    TENON_TRY(write_quantization(folder, input->name, &input->tensor.type));
  }
  pool owner = {nullptr};
  tenon_status status = TENON_OK;
  for (int32_t i = 0; i < drawn->output_count && status == TENON_OK; i++)
    status = write_output(folder, source, i, &results[i], &owner);
  pool_free(&owner);
  return status;
}
