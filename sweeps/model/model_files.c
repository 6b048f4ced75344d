#include "model/model_files.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "npy.h"
#include "report/dump.h"
#include "report/text.h"

// Names and paths may both hold "=", so the longest name that starts the word counts.
static int32_t find_input(const tenon_onnx_model *model, const char *word, const char **out_path) {
  int32_t found =
      count_model_inputs(model) == 1 && (strchr(word, '=') == nullptr || access(word, F_OK) == 0)
          ? 0
          : -1;
  *out_path = word;
  const tenon_onnx_port *port = nullptr;
  for (int32_t i = 0; (port = tenon_onnx_input_at(model, i)) != nullptr; i++) {
    const size_t length = strlen(port->name);
    if (strncmp(word, port->name, length) != 0 || word[length] != '=' || word + length < *out_path)
      continue;
    found = i;
    *out_path = word + length + 1;
  }
  return found;
}

const char *sample_path(const tenon_onnx_model *model, const char *word) {
  (void)find_input(model, word, &word);
  return word;
}

static tenon_status list_inputs(const tenon_onnx_model *model) {
  const tenon_onnx_port *port = nullptr;
  for (int32_t i = 0; (port = tenon_onnx_input_at(model, i)) != nullptr; i++) {
    (void)tenon_fail(TENON_INVALID, "%s%s %.200s %s[", tenon_error_message(),
                     i == 0 ? "; the model's inputs are" : ",", port->name,
                     tenon_dtype_names[port->type.dtype]);
    for (int32_t axis = 0; axis < port->type.rank; axis++) {
      const int64_t size = port->type.shape[axis];
      const char *open = port->symbols[axis] != nullptr ? port->symbols[axis] : "?";
      (void)tenon_fail(TENON_INVALID, "%s%s%.80s", tenon_error_message(), axis > 0 ? "," : "",
                       size < 0 ? open : format_number((double)size).text);
    }
    (void)tenon_fail(TENON_INVALID, "%s%s]", tenon_error_message(),
                     port->type.rank < 0 ? "..." : "");
  }
  return TENON_INVALID;
}

// NumPy has no bf16, so such an input comes as f32.
static tenon_status read_input(const tenon_onnx_port *port, const char *path, pool *owner,
                               tenon_onnx_input *out) {
  tenon_tensor tensor;
  bool is_complex = false;
  TENON_TRY(npy_read(path, owner, &tensor, &is_complex));
  *out = (tenon_onnx_input){port->name, tensor.type, tensor.data};
  if (port->type.dtype != TENON_BF16 || tensor.type.dtype != TENON_F32) return TENON_OK;
  uint16_t *narrow = pool_take(owner, tensor.bytes / 2);
  if (narrow == nullptr) return out_of_memory();
  for (int64_t i = 0; i < tensor.elements; i++)
    tenon_narrow(TENON_BF16, &(double){((const float *)tensor.data)[i]}, 1, &narrow[i]);
  out->type.dtype = TENON_BF16;
  out->data = narrow;
  return TENON_OK;
}

tenon_status read_model_samples(const tenon_onnx_model *model, const char *flag,
                                const char *const *words, pool *owner, model_samples *out) {
  const int64_t width = count_model_inputs(model);
  int64_t word_count = 0;
  while (words[word_count] != nullptr) word_count++;
  int32_t *counts = pool_zeros(owner, width, sizeof *counts);
  *out = (model_samples){pool_zeros(owner, width * (word_count + 1), sizeof(tenon_onnx_input)), 1};
  if (counts == nullptr || out->inputs == nullptr) return out_of_memory();
  for (; *words != nullptr; words++) {
    const char *path = nullptr;
    const int32_t i = find_input(model, *words, &path);
    if (i < 0) {
      (void)tenon_fail(TENON_INVALID, "%s takes NAME=FILE, and '%.200s' names no input", flag,
                       *words);
      return list_inputs(model);
    }
    TENON_TRY(read_input(tenon_onnx_input_at(model, i), path, owner,
                         &out->inputs[counts[i]++ * width + i]));
    out->count = (int32_t)tenon_max(out->count, counts[i]);
  }
  for (int32_t i = 0; i < width; i++) {
    if (counts[i] == out->count) continue;
    (void)tenon_fail(TENON_INVALID, "%s gives %s for '%.200s'", flag,
                     counts[i] == 0 ? "no file" : "fewer files",
                     tenon_onnx_input_at(model, i)->name);
    return list_inputs(model);
  }
  return TENON_OK;
}

typedef struct file_name {
  char text[NAME_MAX + 1];
} file_name;

enum { LONGEST_STEM = NAME_MAX - 16 };

static bool is_taken(const file_name *names, int64_t count, const char *name) {
  for (int64_t i = 0; i < count; i++) {
    if (strcmp(names[i].text, name) == 0) return true;
  }
  return false;
}

// Outputs whose names need no change keep them. Another that would collide gets ~2, ~3 and so on.
static void name_files(const model_run *run, file_name *names) {
  for (int32_t turn = 0; turn < 2; turn++) {
    for (int64_t i = 0; i < run->port_count; i++) {
      const tenon_port_info *port = tenon_executable_port(run->executable, i);
      const bool changes = strchr(port->name, '/') != nullptr || strlen(port->name) > LONGEST_STEM;
      if (!port->is_output || changes != (turn == 1)) continue;
      file_name name;
      const int length = snprintf(name.text, sizeof name.text, "%.*s", LONGEST_STEM, port->name);
      for (char *slash = name.text; (slash = strchr(slash, '/')) != nullptr;) *slash = '_';
      for (int32_t copy = 2; changes && is_taken(names, run->port_count, name.text); copy++)
        (void)snprintf(name.text + length, sizeof name.text - length, "~%d", copy);
      names[i] = name;
    }
  }
}

static tenon_status check_not_kept(const char *path, const char *const *kept) {
  struct stat own;
  struct stat other;
  for (; *kept != nullptr && lstat(path, &own) == 0; kept++) {
    ENSURE(stat(*kept, &other) != 0 || own.st_dev != other.st_dev || own.st_ino != other.st_ino,
           "an output would overwrite %s, which is an input", *kept);
  }
  return TENON_OK;
}

tenon_status write_model_outputs(model_run *run, const char *folder, const char *const *kept) {
  file_name *names = pool_zeros(&run->owner, run->port_count, sizeof *names);
  if (names == nullptr) return out_of_memory();
  name_files(run, names);
  TENON_TRY(make_folder(folder));
  for (int32_t writes = 0; writes < 2; writes++) {
    for (int64_t i = 0; i < run->port_count; i++) {
      if (run->ports[i].data == nullptr) continue;
      char path[PATH_MAX + sizeof *names + 8];
      (void)snprintf(path, sizeof path, "%s/%s.npy", folder, names[i].text);
      TENON_TRY(check_not_kept(path, kept));
      if (!writes) continue;
      // A link of that name would lead out of the folder.
      (void)unlink(path);
      TENON_TRY(npy_write(path, &run->ports[i], false));
      print_texts(stdout, TEXT_LINE, "%s: %s\n", tenon_executable_port(run->executable, i)->name,
                  path);
    }
  }
  return TENON_OK;
}
