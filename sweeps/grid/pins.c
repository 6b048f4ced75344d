#include "grid/pins.h"

#include <limits.h>
#include <string.h>
#include <strings.h>

#include "npy.h"

static bool names_file(const cJSON *pin) {
  const char *dot = cJSON_IsString(pin) ? strrchr(pin->valuestring, '.') : nullptr;
  return dot != nullptr && strcasecmp(dot, ".npy") == 0;
}

static tenon_status load_file(const scope *within, const char *name, pool *owner, tenon_tensor *out,
                              bool *out_is_complex) {
  ENSURE(name[0] != '/' && strncmp(name, "../", 3) != 0 && strstr(name, "/../") == nullptr,
         "'%s' is not inside the grid's folder", name);
  char path[PATH_MAX];
  (void)snprintf(path, sizeof path, "%s/%s", within->folder, name);
  return npy_read(path, owner, out, out_is_complex);
}

tenon_status pin_count(const scope *within, const cJSON *pin, int64_t *out_count) {
  TENON_TRY(scope_resolve(within, &pin));
  *out_count = cJSON_IsArray(pin) ? cJSON_GetArraySize(pin) : -1;
  if (!names_file(pin)) return TENON_OK;
  pool owner = {nullptr};
  tenon_tensor file = {.elements = 0};
  bool is_complex = false;
  const tenon_status status = load_file(within, pin->valuestring, &owner, &file, &is_complex);
  *out_count = file.elements;
  pool_free(&owner);
  return status;
}

// A real is rounded to the dtype, but an integer must fit it.
static tenon_status store(tenon_dtype dtype, double value, int64_t index, void *to) {
  int64_t element = 0;
  double stored = 0;
  tenon_narrow(dtype, &value, 1, &element);
  tenon_widen(dtype, &element, 1, &stored);
  ENSURE(stored == value || tenon_dtype_in(dtype, TENON_DTYPES_FLOAT),
         "value %" PRId64 " is %s, which is not an integer that %s can store", index + 1,
         format_number(value).text, tenon_dtype_names[dtype]);
  if (to != nullptr)
    memcpy((char *)to + index * tenon_dtype_size(dtype), &element, tenon_dtype_size(dtype));
  return TENON_OK;
}

// A file of another shape may be laid out another way, so only a flat one is taken for any shape.
static bool fits_shape(const tenon_type *file, bool is_complex, const tenon_type *wanted) {
  if (is_complex && (wanted->rank == 0 || wanted->shape[wanted->rank - 1] != 2)) return false;
  int32_t at = 0;
  for (int32_t axis = 0; file->rank > 1 + is_complex && axis < file->rank; axis++) {
    if (file->shape[axis] == 1) continue;
    while (at < wanted->rank && wanted->shape[at] == 1) at++;
    if (at == wanted->rank || wanted->shape[at] != file->shape[axis]) return false;
    at++;
  }
  return true;
}

static tenon_status read_file(const scope *within, const char *name, const tenon_tensor *tensor,
                              pool *owner, void *to) {
  tenon_tensor file;
  bool is_complex = false;
  TENON_TRY(load_file(within, name, owner, &file, &is_complex));
  ENSURE(file.elements == tensor->elements, "%s has %" PRId64 " %s, but the tensor has %" PRId64,
         name, file.elements, is_complex ? "real and imaginary parts" : "values", tensor->elements);
  ENSURE(fits_shape(&file.type, is_complex, &tensor->type),
         "%s has as many values as the tensor, but another shape", name);
  for (int64_t i = 0; i < file.elements; i++) {
    double value = 0;
    tenon_widen(file.type.dtype, (const char *)file.data + i * tenon_dtype_size(file.type.dtype), 1,
                &value);
    TENON_TRY(store(tensor->type.dtype, value, i, to));
  }
  return TENON_OK;
}

tenon_status pin_read(const scope *within, const cJSON *pin, const tenon_tensor *tensor, void *to) {
  const tenon_dtype dtype = tensor->type.dtype;
  double value = 0;
  TENON_TRY(scope_resolve(within, &pin));
  if (names_file(pin)) {
    pool owner = {nullptr};
    const tenon_status status = read_file(within, pin->valuestring, tensor, &owner, to);
    pool_free(&owner);
    return status;
  }
  if (!cJSON_IsArray(pin)) {
    if (read_real(within, pin, &value) != TENON_OK)
      return wrong_value(pin, "a number, a flat list or a .npy file");
    TENON_TRY(store(dtype, value, 0, nullptr));
    for (int64_t i = 0; to != nullptr && i < tensor->elements; i++)
      TENON_TRY(store(dtype, value, i, to));
    return TENON_OK;
  }
  ENSURE(!cJSON_IsArray(pin->child), "the list must be flat, in row-major order");
  ENSURE(cJSON_GetArraySize(pin) == tensor->elements,
         "the list has %d values, but the tensor has %" PRId64, cJSON_GetArraySize(pin),
         tensor->elements);
  int64_t index = 0;
  for (const cJSON *item = pin->child; item != nullptr; item = item->next) {
    TENON_TRY(read_real(within, item, &value));
    TENON_TRY(store(dtype, value, index++, to));
  }
  return TENON_OK;
}
