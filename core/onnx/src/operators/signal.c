// DFT.
#include "importers.h"

static operand *import_dft(builder *b, operand *x) {
  const tenon_dtype dtype = x->type.dtype;
  const int32_t last = x->type.rank - 1;
  EXPECT(b, is_real(x) && last >= 1 && (x->type.shape[last] == 1 || x->type.shape[last] == 2),
         "%s must be reals with a last axis of 1 or 2", print_type(&x->type).text);
  const integers named = integers_from(b, nullptr, 2);
  const integers length = integers_from(b, nullptr, 1);
  EXPECT(b, named.count == named.is_given && length.count == length.is_given,
         "its axis and its length must each be one number");
  const int64_t otherwise = int_attribute(b, "axis", b->model->opset < 20 ? 1 : -2);
  const int32_t axis = resolve_axis(b, named.is_given ? named.values[0] : otherwise, last + 1);
  const int64_t size = length.is_given ? length.values[0] : x->type.shape[axis];
  EXPECT(b, axis < last && size > 0, "its axis is that of the complex parts, or its length is 0");
  const bool is_inverse = int_attribute(b, "inverse", 0) != 0;
  const bool is_halved = int_attribute(b, "onesided", 0) != 0;
  SUPPORT(b, !is_halved || (!is_inverse && x->type.shape[last] == 1),
          "onesided is supported only for a forward transform of reals");

  x = padded(b, x, axis, 0, size - x->type.shape[axis], 0);
  if (!is_halved) x = padded(b, x, last, 0, 2 - x->type.shape[last], 0);
  x = moved(b, converted(b, x, dtype == TENON_F64 ? dtype : TENON_F32, nullptr), axis, last - 1);
  tenon_list shape = shape_of(&x->type);
  tenon_fft_attrs attrs = TENON_FFT_DEFAULTS;
  attrs.lengths = (tenon_list){1, {size}};
  attrs.batch = span(&x->type, 0, last - 1);
  attrs.kind = is_halved    ? TENON_FFT_REAL_FORWARD
               : is_inverse ? TENON_FFT_INVERSE
                            : TENON_FFT_FORWARD;
  x = reshaped(b, x, (tenon_list){is_halved ? 2 : 3, {attrs.batch, size, 2}});
  x = apply(b, CALL("fft", 1, attrs), &x, 0);
  if (is_inverse) x = with_number(b, TENON_FN_DIV, x, (double)size);
  shape.values[last - 1] = x->type.shape[1];
  shape.values[last] = 2;
  return converted(b, moved(b, reshaped(b, x, shape), last - 1, axis), dtype, nullptr);
}

const importer signal_importers[] = {
    {"DFT", 17, "x|cc", import_dft, 0, "axis:i inverse:i onesided:i"},
    {nullptr},
};
