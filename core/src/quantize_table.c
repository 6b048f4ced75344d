// The row-wise quantizer for sparse_lengths_sum's 8-bit tables.
#include <inttypes.h>
#include <string.h>

#include "status.h"
#include "tenon/vectorized.h"

// Stores a value, which may be unaligned, and returns what it was rounded to.
static double store_rounded(tenon_dtype dtype, double value, void *to) {
  uint64_t element = 0;
  tenon_narrow(dtype, &value, 1, &element);
  tenon_widen(dtype, &element, 1, &value);
  memcpy(to, &element, tenon_dtype_size(dtype));
  return value;
}

// Turns a float's bits into an integer of the same order, and back.
static TENON_INLINED int32_t ordered(int32_t bits) {
  return bits ^ (bits < 0 ? INT32_MAX : 0);
}

TENON_VECTORIZED static bool quantize_row(const float *values, int64_t dim, tenon_dtype dtype,
                                          uint8_t *codes, void *out_scale, void *out_offset) {
  int32_t least_key = dim > 0 ? INT32_MAX : 0;
  int32_t greatest_key = dim > 0 ? INT32_MIN : 0;
  for (int64_t i = 0; i < dim; i++) {
    int32_t bits;
    memcpy(&bits, &values[i], sizeof bits);
    least_key = ordered(bits) < least_key ? ordered(bits) : least_key;
    greatest_key = ordered(bits) > greatest_key ? ordered(bits) : greatest_key;
  }
  float low;
  float high;
  memcpy(&low, &(int32_t){ordered(least_key)}, sizeof low);
  memcpy(&high, &(int32_t){ordered(greatest_key)}, sizeof high);
  const bool is_finite = isfinite(low) && isfinite(high);
  // The codes are chosen for the scale and the offset as they are stored.
  const double least = dtype == TENON_F16 ? 0x1p-24 : 0x1p-149;
  const double scale = store_rounded(
      dtype, high > low ? fmax(((double)high - low) / UINT8_MAX, least) : 1, out_scale);
  const double offset = store_rounded(dtype, low, out_offset);
  if (!is_finite || !isfinite(scale) || !isfinite(offset)) return false;
  enum { CHUNK = 256 };
  double steps[CHUNK];
  for (int64_t first = 0; first < dim; first += CHUNK) {
    const int64_t count = tenon_min(dim - first, CHUNK);
    for (int64_t i = 0; i < count; i++) steps[i] = (values[first + i] - offset) / scale;
    tenon_narrow(TENON_U8, steps, count, codes + first);
  }
  return true;
}

tenon_status tenon_quantize_table(const float *values, const tenon_table_options *options,
                                  uint8_t *out_table, void *out_scales, void *out_offsets) {
  tenon_table_options given;
  TENON_TRY(read_sized_struct(options, &given, sizeof given));
  const bool fused = given.format == TENON_TABLE_FUSED;
  REQUIRE(fused || given.format == TENON_TABLE_ROWWISE,
          "a table is quantized to the rowwise or the fused format");
  REQUIRE(given.dtype == TENON_F32 || given.dtype == TENON_F16, "a table's scales are f32 or f16");
  REQUIRE_ARGUMENTS(values != nullptr && out_table != nullptr &&
                    (fused || (out_scales != nullptr && out_offsets != nullptr)));
  tenon_tensor table;
  TENON_TRY(tenon_tensor_describe(&(tenon_type){TENON_F32, 2, {given.rows, given.dim}}, &table));
  const int64_t size = tenon_dtype_size(given.dtype);
  for (int64_t row = 0; row < given.rows; row++) {
    uint8_t *codes = out_table + row * (given.dim + (fused ? 2 * size : 0));
    uint8_t *scale = fused ? codes + given.dim : (uint8_t *)out_scales + row * size;
    uint8_t *offset = fused ? scale + size : (uint8_t *)out_offsets + row * size;
    REQUIRE(quantize_row(values + row * given.dim, given.dim, given.dtype, codes, scale, offset),
            "row %" PRId64 " has a value that is not finite, or is too large for %s", row,
            tenon_dtype_names[given.dtype]);
  }
  return TENON_OK;
}
