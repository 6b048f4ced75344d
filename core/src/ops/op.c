#include "ops/op.h"

#include <stdckdint.h>
#include <stdio.h>
#include <string.h>

static const op_descriptor *const descriptors[] = {
    &op_add,
    &op_attention,
    &op_avg_pool2d,
    &op_chain,
    &op_clamp,
    &op_concat,
    &op_conv2d,
    &op_convert,
    &op_elementwise,
    &op_expand,
    &op_fft,
    &op_fully_connected,
    &op_gather,
    &op_gemm,
    &op_igemm,
    &op_layer_norm,
    &op_matmul,
    &op_max_pool2d,
    &op_max_pool2d_grad,
    &op_pad,
    &op_reduce,
    &op_reshape,
    &op_slice,
    &op_softmax,
    &op_sparse_lengths_sum,
    &op_sum,
    &op_transpose,
};

const op_descriptor *find_op(const char *name) {
  for (int32_t i = 0; name != nullptr && i < TENON_COUNT(descriptors); i++) {
    if (strcmp(descriptors[i]->info.name, name) == 0) return descriptors[i];
  }
  return nullptr;
}

const tenon_op_info *tenon_op_at(int32_t index) {
  return index >= 0 && index < TENON_COUNT(descriptors) ? &descriptors[index]->info : nullptr;
}

const tenon_op_info *tenon_op_find(const char *name) {
  const op_descriptor *op = find_op(name);
  return op != nullptr ? &op->info : nullptr;
}

static tenon_status check_integers(const tenon_field *field, const int64_t *values, int32_t count) {
  for (int32_t i = 0; i < count; i++) {
    REQUIRE(values[i] >= field->least && values[i] <= TENON_MAX_BYTES,
            "%s is %" PRId64 ", but must be from %" PRId64 " to 2^48", field->name, values[i],
            field->least);
  }
  return TENON_OK;
}

static tenon_status check_field(const tenon_field *field, const void *member) {
  if (field->kind == TENON_FIELD_INT) return check_integers(field, member, field->count);
  if (field->kind == TENON_FIELD_LIST) {
    const tenon_list *list = member;
    REQUIRE(list->count >= 0 && list->count <= TENON_MAX_RANK, "%s has %d values", field->name,
            list->count);
    return check_integers(field, list->values, list->count);
  }
  if (field->kind == TENON_FIELD_WORD) {
    const uint32_t choice = *(const uint32_t *)member;
    for (uint32_t i = 0; i <= choice; i++) {
      REQUIRE(field->words[i] != nullptr, "%s has no choice %u", field->name, choice);
    }
  }
  return TENON_OK;
}

tenon_status check_fields(const tenon_op_info *info, const void *attrs) {
  for (int32_t i = 0; i < info->field_count; i++) {
    TENON_TRY(check_field(&info->fields[i], (const char *)attrs + info->fields[i].offset));
  }
  return TENON_OK;
}

tenon_status check_rank(const char *name, const tenon_tensor *tensor, int32_t rank) {
  REQUIRE(tensor->type.rank == rank, "%s is %s, but must have rank %d", name,
          print_type(&tensor->type).text, rank);
  return TENON_OK;
}

tenon_status check_dtype(const char *name, const tenon_tensor *tensor, uint32_t dtypes) {
  if (tenon_dtype_in(tensor->type.dtype, dtypes)) return TENON_OK;
  char valid[TENON_DTYPE_COUNT * 12] = "";
  int length = 0;
  for (int32_t dtype = 0; dtype < TENON_DTYPE_COUNT; dtype++) {
    if (!tenon_dtype_in((tenon_dtype)dtype, dtypes)) continue;
    length += snprintf(valid + length, sizeof valid - length, "%s%s", length > 0 ? ", " : "",
                       tenon_dtype_names[dtype]);
  }
  return tenon_fail(TENON_INVALID, "%s is %s, but its dtype must be one of: %s", name,
                    print_type(&tensor->type).text, valid);
}

tenon_status check_type(const char *name, const tenon_tensor *tensor, const tenon_type *expected) {
  REQUIRE(tensor->type.dtype == expected->dtype && same_shape(&tensor->type, expected),
          "%s is %s, but must be %s", name, print_type(&tensor->type).text,
          print_type(expected).text);
  return TENON_OK;
}

tenon_status check_clamp(const double clamp[2]) {
  REQUIRE(clamp[0] <= clamp[1], "clamp is [%g, %g], but must be [low, high]", clamp[0], clamp[1]);
  return TENON_OK;
}

tenon_status resolve_axis(const tenon_type *type, int64_t *axis) {
  REQUIRE(*axis >= -type->rank && *axis < type->rank, "%s has no axis %" PRId64,
          print_type(type).text, *axis);
  if (*axis < 0) *axis += type->rank;
  return TENON_OK;
}

tenon_status drop_axes(const tenon_type *x, tenon_list *over, tenon_type *out_type) {
  bool dropped[TENON_MAX_RANK] = {false};
  for (int64_t *axis = over->values; axis < over->values + over->count; axis++) {
    TENON_TRY(resolve_axis(x, axis));
    REQUIRE(!dropped[*axis], "over has axis %" PRId64 " twice", *axis);
    dropped[*axis] = true;
  }
  *out_type = (tenon_type){.dtype = x->dtype};
  for (int32_t axis = 0; axis < x->rank; axis++) {
    if (!dropped[axis]) out_type->shape[out_type->rank++] = x->shape[axis];
  }
  return TENON_OK;
}

bool broadcast_with(tenon_type *shape, const tenon_type *other) {
  const tenon_type own = *shape;
  shape->rank = (int32_t)tenon_max(own.rank, other->rank);
  for (int32_t back = 1; back <= shape->rank; back++) {
    const int64_t a = back <= own.rank ? own.shape[own.rank - back] : 1;
    const int64_t b = back <= other->rank ? other->shape[other->rank - back] : 1;
    if (a != b && a != 1 && b != 1) return false;
    shape->shape[shape->rank - back] = a == 1 ? b : a;
  }
  return true;
}

double count_input(const tenon_node *checked) {
  return (double)checked->inputs[0]->elements;
}

static tenon_status describe_fault(const tenon_node *failed, tenon_fault fault, int64_t position,
                                   int64_t value) {
  if (find_op(failed->op) == &op_gather) {
    const int64_t axis = ((const tenon_gather_attrs *)failed->attrs)->axis;
    return tenon_fail(TENON_INVALID,
                      "indices[%" PRId64 "] is %" PRId64 ", but axis %" PRId64 " of x has %" PRId64
                      " positions",
                      position, value, axis, failed->inputs[0]->type.shape[axis]);
  }
  REQUIRE(fault != TENON_FAULT_ROW,
          "indices[%" PRId64 "] is %" PRId64 ", but the table has %" PRId64 " rows", position,
          value, failed->inputs[TENON_SPARSE_TABLE]->type.shape[0]);
  REQUIRE(fault != TENON_FAULT_LENGTH, "lengths[%" PRId64 "] is %" PRId64 ", which is negative",
          position, value);
  REQUIRE(fault != TENON_FAULT_TOTAL,
          "the lengths, up to lengths[%" PRId64 "], add up to %" PRId64 ", but there are %" PRId64
          " indices",
          position, value, failed->inputs[TENON_SPARSE_INDICES]->elements);
  return tenon_fail(TENON_INVALID, "index[%" PRId64 "] is %" PRId64 ", which is outside its window",
                    position, value);
}

tenon_status reject_value(const tenon_node *failed, tenon_fault fault, int64_t position,
                          int64_t value) {
  return fail_in_node(describe_fault(failed, fault, position, value), failed);
}

tenon_status count_windows(int32_t axis, int64_t size, int64_t kernel, const int64_t stride[2],
                           const int64_t pad[4], const int64_t dilation[2], int64_t *out_count) {
  const char *name = axis == 0 ? "height" : "width";
  const int64_t padded = size + pad[axis] + pad[axis + 2];
  int64_t reach = 0;
  REQUIRE(kernel >= 1, "the kernel's %s is %" PRId64 ", but must be at least 1", name, kernel);
  REQUIRE(!ckd_mul(&reach, kernel - 1, dilation[axis]) && reach < padded,
          "a kernel of %s %" PRId64 " with dilation %" PRId64
          " does not fit the padded input's %s of %" PRId64,
          name, kernel, dilation[axis], name, padded);
  *out_count = (padded - reach - 1) / stride[axis] + 1;
  return TENON_OK;
}

tenon_status start_scaling(const tenon_type *y, int64_t count, region *owner,
                           tenon_scaling *out_scaling, float **out_multipliers) {
  *out_multipliers = region_allocate(owner, count, sizeof(float));
  if (*out_multipliers == nullptr) return fail_no_memory();
  const int32_t zero_point = y->quantization.zero_point;
  *out_scaling = (tenon_scaling){.multipliers = *out_multipliers,
                                 .count = count,
                                 .low = least_code(y->dtype) - zero_point,
                                 .high = greatest_code(y->dtype) - zero_point,
                                 .zero_point = zero_point};
  return TENON_OK;
}
