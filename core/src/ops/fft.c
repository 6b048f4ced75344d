#include <string.h>

#include "ops/op.h"

static const tenon_fft_attrs defaults = TENON_FFT_DEFAULTS;
static const char *const kinds[] = {"forward", "inverse", "real_forward", "real_inverse", nullptr};

static const tenon_field fields[] = {
    TENON_LIST_FIELD(tenon_fft_attrs, lengths),
    TENON_WORD_FIELD(tenon_fft_attrs, kind, kinds),
    TENON_INT_FIELD(tenon_fft_attrs, batch, 1, 0),
    TENON_BOOL_FIELD(tenon_fft_attrs, in_place),
    TENON_BOOL_FIELD(tenon_fft_attrs, in_planar),
    TENON_BOOL_FIELD(tenon_fft_attrs, out_planar),
    TENON_LIST_FIELD(tenon_fft_attrs, in_strides),
    TENON_LIST_FIELD(tenon_fft_attrs, out_strides),
    TENON_INT_FIELD(tenon_fft_attrs, in_distance, 1, 0),
    TENON_INT_FIELD(tenon_fft_attrs, out_distance, 1, 0),
    TENON_INT_FIELD(tenon_fft_attrs, in_offset, 1, 0),
    TENON_INT_FIELD(tenon_fft_attrs, out_offset, 1, 0),
    TENON_REAL_FIELD(tenon_fft_attrs, load_scale, 1),
    TENON_REAL_FIELD(tenon_fft_attrs, store_bias, 1),
};

static tenon_status check_lists(const tenon_fft_attrs *attrs) {
  const int32_t rank = attrs->lengths.count;
  REQUIRE(rank >= 1 && rank <= 3, "lengths has %d values, but must have 1 to 3", rank);
  const tenon_list *lists[] = {&attrs->lengths, &attrs->in_strides, &attrs->out_strides};
  static const char *const names[] = {"lengths", "in_strides", "out_strides"};
  for (int32_t i = 0; i < TENON_COUNT(lists); i++) {
    REQUIRE(lists[i]->count == 0 || lists[i]->count == rank,
            "%s has %d values, but there are %d lengths", names[i], lists[i]->count, rank);
    for (int32_t at = 0; at < lists[i]->count; at++) {
      REQUIRE(lists[i]->values[at] >= 0, "%s has the negative value %" PRId64, names[i],
              lists[i]->values[at]);
    }
  }
  return TENON_OK;
}

// An axis of a layout that has a second element. Lists have the widest stride first, and end with
// 0.
typedef struct walked_axis {
  int64_t stride, last;
  int64_t reach;  // of this axis and the later ones
} walked_axis;

// Whether steps along the axes from `axis` on, forward or back, can add up to `gap`. At least one
// step is needed unless `has_moved`.
static bool reaches(const walked_axis *axis, int64_t gap, bool has_moved) {
  if (axis->stride == 0) return has_moved;
  const int64_t rest = axis[1].reach;
  const int64_t most = tenon_min((gap + rest) / axis->stride, axis->last);
  for (int64_t steps = tenon_max((gap - rest) / axis->stride, has_moved ? -axis->last : 0);
       steps <= most; steps++) {
    const int64_t left = gap - steps * axis->stride;
    if (left >= -rest && left <= rest && reaches(axis + 1, left, has_moved || steps != 0))
      return true;
  }
  return false;
}

static bool overlaps_itself(const tenon_fft_layout *side) {
  if (side->elements == 0) return false;
  if (side->elements * side->width > side->extent - side->offset) return true;
  walked_axis axes[5] = {{0}};
  int32_t count = 0;
  for (int32_t axis = 0; axis < 4; axis++) {
    if (side->shape[axis] == 1) continue;
    if (side->strides[axis] == 0) return true;
    int32_t at = count++;
    for (; at > 0 && axes[at - 1].stride < side->strides[axis]; at--) axes[at] = axes[at - 1];
    axes[at] = (walked_axis){side->strides[axis], side->shape[axis] - 1};
  }
  while (count-- > 0)
    axes[count].reach = axes[count + 1].reach + axes[count].last * axes[count].stride;
  return reaches(axes, 0, false);
}

// Each row of the output has to start where that of the input does.
static tenon_status check_in_place(const tenon_fft_layout *in, const tenon_fft_layout *out) {
  const bool is_real = in->is_complex != out->is_complex;
  REQUIRE(in->is_planar == out->is_planar,
          is_real ? "a real transform in place cannot be planar"
                  : "in place, in_planar and out_planar must be the same");
  const char *rule = is_real ? "on the real side twice that on the complex side" : "the same";
  REQUIRE(in->offset == out->offset, "in place, the offset must be %s", rule);
  REQUIRE(in->shape[0] <= 1 || in->strides[0] == out->strides[0],
          "in place, the distance must be %s", rule);
  for (int32_t axis = 1; axis < (is_real ? 3 : 4); axis++) {
    REQUIRE(in->shape[axis] <= 1 || in->strides[axis] == out->strides[axis],
            "in place, each stride%s must be %s", is_real ? " but the last" : "", rule);
  }
  REQUIRE(!is_real || tenon_max(in->shape[3], out->shape[3]) <= 1 ||
              (in->strides[3] == in->width && out->strides[3] == out->width),
          "a real transform in place needs a last stride of 1 on both sides");
  REQUIRE(!overlaps_itself(in), "in place, the input's elements must not overlap, but they do");
  return TENON_OK;
}

static tenon_type packed_type(tenon_dtype dtype, const tenon_fft_layout *side, int32_t rank) {
  tenon_type type = {dtype, 1, {side->shape[0]}};
  for (int32_t axis = 4 - rank; axis < 4; axis++) type.shape[type.rank++] = side->shape[axis];
  if (side->width == 2) type.shape[type.rank++] = 2;
  return type;
}

static tenon_status check_input(const tenon_node *fft, const tenon_fft_layout *in, int64_t extent) {
  const tenon_fft_attrs *attrs = fft->attrs;
  const tenon_tensor *x = fft->inputs[0];
  REQUIRE(in->is_planar == (fft->inputs[1] != nullptr),
          in->is_planar ? "in_planar needs x_imag" : "x_imag is given, but in_planar is not set");
  if (in->is_planar) TENON_TRY(check_type("x_imag", fft->inputs[1], &x->type));
  const bool is_padded = attrs->in_place && !in->is_complex;
  if (in->is_packed && !is_padded && x->type.rank > 1) {
    const tenon_type packed = packed_type(x->type.dtype, in, attrs->lengths.count);
    return check_type("x", x, &packed);
  }
  REQUIRE(x->elements >= extent, "x is %s, but its layout needs %" PRId64 " reals%s",
          print_type(&x->type).text, extent, is_padded ? ", the padding of each row included" : "");
  return TENON_OK;
}

static tenon_status infer(const tenon_node *fft, inference *result) {
  const tenon_fft_attrs *attrs = fft->attrs;
  const tenon_type *x = &fft->inputs[0]->type;
  TENON_TRY(
      check_dtype("x", fft->inputs[0], TENON_DTYPE_BIT(TENON_F32) | TENON_DTYPE_BIT(TENON_F64)));
  TENON_TRY(check_lists(attrs));
  const tenon_fft_layout in = tenon_fft_side(attrs, false);
  const tenon_fft_layout out = tenon_fft_side(attrs, true);
  REQUIRE(in.is_complex || !in.is_planar, "in_planar is set, but the input is real");
  REQUIRE(out.is_complex || !out.is_planar, "out_planar is set, but the output is real");
  const int64_t extent = tenon_max(in.extent, out.extent);
  REQUIRE(extent <= TENON_MAX_BYTES / tenon_dtype_size(x->dtype),
          "its layout spans more than the limit of 2^48 bytes");
  if (attrs->in_place) TENON_TRY(check_in_place(&in, &out));
  REQUIRE(!overlaps_itself(&out), "out_strides and out_distance make output elements overlap");
  TENON_TRY(check_input(fft, &in, attrs->in_place ? extent : in.extent));

  result->types[0] = out.is_packed ? packed_type(x->dtype, &out, attrs->lengths.count)
                                   : (tenon_type){x->dtype, 1, {out.extent}};
  if (attrs->in_place) result->types[0] = *x;
  result->types[1] = result->types[0];
  result->count = out.is_planar ? 2 : 1;
  return TENON_OK;
}

static uint64_t features(const tenon_node *fft) {
  const tenon_fft_attrs *attrs = fft->attrs;
  const tenon_fft_layout in = tenon_fft_side(attrs, false);
  const tenon_fft_layout out = tenon_fft_side(attrs, true);
  const tenon_fft_layout *written = attrs->in_place && !out.is_complex ? &in : &out;
  const bool has_gaps = written->elements * written->width < fft->outputs[0]->elements;
  return (has_gaps ? TENON_FEATURE_OLD_OUTPUT : 0) |
         (attrs->in_place ? TENON_FEATURE_IN_PLACE : 0) |
         (in.is_planar || out.is_planar ? TENON_FEATURE_PLANAR : 0) |
         (in.is_packed && out.is_packed ? 0 : TENON_FEATURE_STRIDES) |
         (attrs->load_scale != 1 ? TENON_FEATURE_SCALE : 0) |
         (attrs->store_bias != 0 ? TENON_FEATURE_BIAS : 0);
}

// The customary count: 5 N log2 N, and half of that for a real transform.
static double operations(const tenon_node *fft) {
  const tenon_fft_attrs *attrs = fft->attrs;
  double size = 1;
  for (int32_t i = 0; i < attrs->lengths.count; i++) size *= (double)attrs->lengths.values[i];
  return (attrs->kind >= TENON_FFT_REAL_FORWARD ? 2.5 : 5) * (double)attrs->batch * size *
         log2(fmax(size, 2));
}

static double bytes(const tenon_node *fft) {
  double reals = 0;
  for (int32_t is_output = 0; is_output < 2; is_output++) {
    const tenon_fft_layout side = tenon_fft_side(fft->attrs, is_output);
    reals += (double)side.elements * (side.is_complex ? 2 : 1);
  }
  return reals * tenon_dtype_size(fft->inputs[0]->type.dtype);
}

static double element_at(const tenon_tensor *constant, int64_t index) {
  return constant->type.dtype == TENON_F64 ? ((const double *)constant->data)[index]
                                           : ((const float *)constant->data)[index];
}

// Adding a constant to the real parts of a packed result becomes store_bias.
static bool absorb(node *fft, const node *consumer) {
  tenon_fft_attrs *attrs = fft->attrs;
  const tenon_fft_layout out = tenon_fft_side(attrs, true);
  if (link_of(consumer).fn != TENON_FN_ADD || attrs->store_bias != 0 || attrs->in_place ||
      !out.is_packed)
    return false;
  tenon_tensor *addend = consumer->inputs[1];
  if (value_of(addend)->kind != VALUE_CONSTANT || addend->elements != out.width ||
      !same_shape(&consumer->outputs[0]->type, &fft->outputs[0]->type) ||
      (out.width == 2 && addend->type.shape[addend->type.rank - 1] != 2) ||
      (out.width == 2 && element_at(addend, 1) != 0))
    return false;
  attrs->store_bias = element_at(addend, 0);
  return true;
}

// Multiplying the input by a constant number becomes load_scale.
static bool absorb_input(node *fft, const node *producer) {
  tenon_fft_attrs *attrs = fft->attrs;
  if (link_of(producer).fn != TENON_FN_MUL || attrs->load_scale != 1 || attrs->in_place ||
      attrs->in_planar)
    return false;
  const bool is_first = value_of(producer->inputs[0])->kind == VALUE_CONSTANT;
  tenon_tensor *factor = producer->inputs[!is_first];
  tenon_tensor *x = producer->inputs[is_first];
  if (value_of(factor)->kind != VALUE_CONSTANT || factor->elements != 1 ||
      !same_shape(&x->type, &fft->inputs[0]->type))
    return false;
  attrs->load_scale = element_at(factor, 0);
  fft->inputs[0] = x;
  return true;
}

const op_descriptor op_fft = {
    .info = {.name = "fft",
             .summary = "the discrete Fourier transform over one to three axes",
             .inputs = TENON_NAMES("x", "x_imag"),
             .outputs = TENON_NAMES("y", "y_imag"),
             .required_inputs = 1,
             ATTRS(fields, defaults)},
    .infer = infer,
    .features = features,
    .operations = operations,
    .bytes = bytes,
    .absorb = absorb,
    .absorb_input = absorb_input,
};
