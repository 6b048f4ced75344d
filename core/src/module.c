// Modules and their values.
#include "module.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "status.h"
#include "tensor.h"

tenon_status tenon_module_create(tenon_module **out_module) {
  static _Atomic uint64_t last_serial;
  REQUIRE_ARGUMENTS(out_module != nullptr);
  *out_module = calloc(1, sizeof **out_module);
  if (*out_module == nullptr) return fail_no_memory();
  (*out_module)->serial = ++last_serial;
  return TENON_OK;
}

void tenon_module_destroy(tenon_module *module) {
  if (module == nullptr) return;
  for (tenon_value *value = module->values; value != nullptr; value = value->next) {
    blob_release(value->blob);
  }
  region_release(&module->region);
  free(module);
}

tenon_status module_add_value(tenon_module *module, value_kind kind, const tenon_type *type,
                              tenon_value **out_value) {
  tenon_tensor tensor;
  TENON_TRY(tenon_tensor_describe(type, &tensor));
  TENON_TRY(adopt_type(&module->region, &tensor.type));
  tenon_value *value = region_allocate(&module->region, 1, sizeof *value);
  if (value == nullptr) return fail_no_memory();
  *value = (tenon_value){.tensor = tensor,
                         .kind = kind,
                         .index = module->value_count++,
                         .module = module,
                         .next = module->values};
  module->values = value;
  *out_value = value;
  return TENON_OK;
}

tenon_status tenon_module_add_placeholder(tenon_module *module, const char *name,
                                          const tenon_type *type, const tenon_value **out_value) {
  REQUIRE_ARGUMENTS(module != nullptr && name != nullptr && out_value != nullptr);
  tenon_value *value = nullptr;
  const tenon_status status = module_add_value(module, VALUE_PLACEHOLDER, type, &value);
  if (status != TENON_OK) return tenon_fail(status, "'%s': %s", name, tenon_error_message());
  value->name = region_string(&module->region, name);
  if (value->name == nullptr) return fail_no_memory();
  *out_value = value;
  return TENON_OK;
}

static tenon_status add_constant(tenon_module *module, const tenon_type *type, const void *data,
                                 int64_t bytes, bool copy, const tenon_value **out_value) {
  REQUIRE(module != nullptr && (data != nullptr || bytes == 0) && out_value != nullptr,
          "adding a constant: an argument is NULL");
  tenon_value *value = nullptr;
  TENON_TRY(module_add_value(module, VALUE_CONSTANT, type, &value));
  REQUIRE(bytes == value->tensor.bytes, "a constant %s has %" PRId64 " bytes, not %" PRId64,
          print_type(type).text, value->tensor.bytes, bytes);
  if (copy || bytes == 0) {
    value->blob = blob_create(bytes);
    if (value->blob == nullptr) return fail_no_memory();
    if (bytes > 0) memcpy(value->blob->owned, data, bytes);
    data = value->blob->owned;
  }
  REQUIRE((uintptr_t)data % tenon_dtype_size(type->dtype) == 0,
          "the data of a constant %s is not aligned to its element", print_type(type).text);
  value->tensor.data = data;
  *out_value = value;
  return TENON_OK;
}

tenon_status tenon_module_add_constant(tenon_module *module, const tenon_type *type,
                                       const void *data, int64_t bytes,
                                       const tenon_value **out_value) {
  return add_constant(module, type, data, bytes, true, out_value);
}

tenon_status tenon_module_borrow_constant(tenon_module *module, const tenon_type *type,
                                          const void *data, int64_t bytes,
                                          const tenon_value **out_value) {
  return add_constant(module, type, data, bytes, false, out_value);
}

tenon_status tenon_module_adopt_constant(tenon_module *module, const tenon_type *type, void *data,
                                         int64_t bytes, const tenon_value **out_value) {
  TENON_TRY(add_constant(module, type, data, bytes, false, out_value));
  tenon_value *added = module->values;
  if (bytes == 0) {
    free(data);
    return TENON_OK;
  }
  added->blob = blob_adopt(data);
  return added->blob != nullptr ? TENON_OK : fail_no_memory();
}

tenon_status module_import(tenon_module *module, const tenon_value *source,
                           const tenon_value **out_value) {
  if (source->kind == VALUE_PLACEHOLDER) {
    return tenon_module_add_placeholder(module, source->name, &source->tensor.type, out_value);
  }
  tenon_value *value = nullptr;
  TENON_TRY(module_add_value(module, VALUE_CONSTANT, &source->tensor.type, &value));
  value->blob = blob_retain(source->blob);
  value->tensor.data = source->tensor.data;
  *out_value = value;
  return TENON_OK;
}

const tenon_tensor *tenon_value_tensor(const tenon_value *value) {
  return value != nullptr ? &value->tensor : nullptr;
}
