#include "tensor.h"

#include <float.h>
#include <inttypes.h>
#include <stdckdint.h>
#include <stdio.h>
#include <string.h>

#include "status.h"

const char *const tenon_dtype_names[TENON_DTYPE_COUNT + 1] = {
    "f32", "f64", "f16",  "bf16", "f8e4m3", "f8e4m3fnuz", "i8",   "u8",
    "i32", "i64", "bool", "qs8",  "qu8",    "qc8",        nullptr};

type_text print_type(const tenon_type *type) {
  type_text out;
  int length = snprintf(out.text, sizeof out.text, "%s[", tenon_dtype_names[type->dtype]);
  for (int32_t axis = 0; axis < type->rank; axis++) {
    length += snprintf(out.text + length, sizeof out.text - length, "%s%" PRId64,
                       axis > 0 ? "," : "", type->shape[axis]);
  }
  (void)snprintf(out.text + length, sizeof out.text - length, "]");
  return out;
}

bool same_shape(const tenon_type *a, const tenon_type *b) {
  return a->rank == b->rank && memcmp(a->shape, b->shape, a->rank * sizeof(int64_t)) == 0;
}

int64_t scale_count(const tenon_type *type) {
  return type->dtype == TENON_QC8 ? type->shape[type->quantization.channel_axis] : 1;
}

double scale_at(const tenon_type *type, int64_t channel) {
  if (type->dtype == TENON_QC8) return type->quantization.channel_scales[channel];
  return tenon_dtype_in(type->dtype, TENON_DTYPES_QUANTIZED) ? type->quantization.scale : 1;
}

float scale_ratio(const tenon_type *from, const tenon_type *to, int64_t channel) {
  return (float)fmin(scale_at(from, channel) / scale_at(to, channel), FLT_MAX);
}

static tenon_status check_quantization(const tenon_type *type) {
  const tenon_quantization *quantization = &type->quantization;
  if (type->dtype == TENON_QC8) {
    REQUIRE(quantization->channel_axis >= 0 && quantization->channel_axis < type->rank,
            "%s has no channel axis %d", print_type(type).text, quantization->channel_axis);
    REQUIRE(quantization->channel_scales != nullptr || scale_count(type) == 0,
            "%s has no channel scales", print_type(type).text);
    REQUIRE(quantization->zero_point == 0, "qc8 has zero point 0, not %d",
            quantization->zero_point);
  }
  REQUIRE(quantization->zero_point >= least_code(type->dtype) &&
              quantization->zero_point <= greatest_code(type->dtype),
          "zero point %d does not fit %s", quantization->zero_point, print_type(type).text);
  for (int64_t channel = 0; channel < scale_count(type); channel++) {
    const double scale = scale_at(type, channel);
    REQUIRE(scale > 0 && isnormal((float)scale),
            "the scale of %s is %g, but must be a positive, normal f32", print_type(type).text,
            scale);
  }
  return TENON_OK;
}

tenon_status tenon_tensor_describe(const tenon_type *type, tenon_tensor *out_tensor) {
  REQUIRE_ARGUMENTS(type != nullptr && out_tensor != nullptr);
  REQUIRE((uint32_t)type->dtype < TENON_DTYPE_COUNT, "%d is not a dtype", (int)type->dtype);
  REQUIRE(type->rank >= 0 && type->rank <= TENON_MAX_RANK, "rank %d is not from 0 to %d",
          type->rank, TENON_MAX_RANK);
  tenon_tensor tensor = {.type = {.dtype = type->dtype, .rank = type->rank}, .elements = 1};
  // An empty axis counts as 1 here, so that no product of some of the sizes can overflow either.
  int64_t extent = tenon_dtype_size(type->dtype);
  for (int32_t axis = 0; axis < type->rank; axis++) {
    const int64_t size = type->shape[axis];
    REQUIRE(size >= 0, "%s has a negative size", print_type(type).text);
    REQUIRE(!ckd_mul(&extent, extent, tenon_max(size, 1)) && extent <= TENON_MAX_BYTES,
            "the size of %s overflows the limit of 2^48 bytes", print_type(type).text);
    tensor.type.shape[axis] = size;
    tensor.elements *= size;
  }
  tensor.bytes = tensor.elements * tenon_dtype_size(type->dtype);
  if (tenon_dtype_in(type->dtype, TENON_DTYPES_QUANTIZED)) {
    TENON_TRY(check_quantization(type));
    tensor.type.quantization = type->quantization;
  }
  *out_tensor = tensor;
  return TENON_OK;
}

tenon_status adopt_type(region *owner, tenon_type *type) {
  if (type->dtype != TENON_QC8) return TENON_OK;
  type->quantization.channel_scales =
      region_copy(owner, type->quantization.channel_scales, scale_count(type) * sizeof(float));
  return type->quantization.channel_scales != nullptr ? TENON_OK : fail_no_memory();
}

tenon_quantization tenon_choose_quantization(tenon_dtype dtype, double low, double high) {
  low = fmax(fmin(low, 0), -FLT_MAX);
  high = fmin(fmax(high, 0), FLT_MAX);
  const double step = dtype == TENON_QC8 ? fmax(-low, high) / INT8_MAX : (high - low) / UINT8_MAX;
  tenon_quantization chosen = {.scale = step > 0 ? (float)fmax(step, FLT_MIN) : 1};
  if (dtype != TENON_QC8)
    chosen.zero_point = least_code(dtype) + (int32_t)round(-low / chosen.scale);
  return chosen;
}
