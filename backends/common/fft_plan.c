#include "common/fft_plan.h"

#include <string.h>

enum { DONE = 4, LEFT = 5, ALIGNMENT = 64 };

typedef struct planner {
  fft_plan *plan;
  fft_table *table;
  int64_t middle_reals;  // the start of the workspace, which lasts from round to round
} planner;

static fft_side side_of(fft_place place, const tenon_fft_layout *layout) {
  fft_side side = {place, layout->is_planar ? FFT_PLANAR : FFT_INTERLEAVED, layout->offset};
  if (!layout->is_complex) side.form = FFT_REAL;
  memcpy(side.strides, layout->strides, sizeof layout->strides);
  return side;
}

// A dense array in the workspace, with the batch outermost or innermost. Moves `*end` past it.
static fft_side take_array(planner *planning, const int64_t shape[4], bool has_inner_batch,
                           int64_t *end) {
  fft_side side = {FFT_WORKSPACE, FFT_INTERLEAVED, *end};
  int64_t reals = 2;
  for (int32_t i = FFT_LAST_AXIS; i >= 0; i--) {
    const int32_t dim = (i + has_inner_batch) % 4;
    side.strides[dim] = reals;
    reals *= shape[dim];
  }
  *end += tenon_round_up(reals, ALIGNMENT);
  planning->plan->workspace_reals = tenon_max(planning->plan->workspace_reals, *end);
  return side;
}

static fft_pass *add_pass(planner *planning, const fft_pass *added) {
  fft_pass *pass = &planning->plan->passes[planning->plan->pass_count++];
  *pass = *added;
  return pass;
}

static void set_factors(fft_pass *pass, int64_t offset) {
  pass->has_factors = true;
  pass->sides[FFT_FACTORS] = (fft_side){FFT_TABLE, FFT_INTERLEAVED, offset};
  pass->sides[FFT_FACTORS].strides[pass->along] = 2;
}

// Stockham's method, with a pass for each radix. Once `done` bins are known of each of the `left`
// interleaved sequences, bin k of sequence j is at k * left + j. The first pass writes to
// spares[0], and may read from there too. If `stays`, the result is left in spares[0] as well, for
// which the two may change places.
static void add_parts(planner *planning, const fft_pass *whole, int64_t longest, bool stays,
                      fft_side spares[2]) {
  const int32_t axis = whole->along;
  fft_side from = whole->sides[FFT_FROM];
  for (int64_t done = 1, left = whole->shape[axis]; left > 1;) {
    const int64_t part = fft_first_part(left, longest);
    left /= part;
    fft_pass *pass = add_pass(planning, whole);
    pass->shape[axis] = pass->loaded = pass->stored = part;
    pass->shape[DONE] = done;
    pass->shape[LEFT] = left;
    pass->sides[FFT_FROM] = from;
    if (done > 1) {
      spares[0] = spares[1];
      spares[1] = from;
    }
    from = spares[0];
    if (left > 1 || stays) pass->sides[FFT_TO] = from;
    for (int32_t i = 0; i < FFT_SIDES; i++) {
      int64_t *strides = pass->sides[i].strides;
      strides[LEFT] = strides[axis];
      strides[DONE] = strides[LEFT] * left * (i == FFT_TO ? 1 : part);
      strides[axis] = strides[LEFT] * left * (i == FFT_TO ? done : 1);
    }
    if (done > 1) {
      const fft_twiddles twiddles = {done * part, done, part, .is_inverse = pass->is_inverse};
      set_factors(pass,
                  planning->table != nullptr ? fft_add_twiddles(planning->table, twiddles) : 0);
      pass->sides[FFT_FACTORS].strides[DONE] = 2 * part;
    }
    done *= part;
  }
}

static void add_long_axis(planner *planning, const fft_pass *whole, int64_t longest) {
  const int32_t axis = whole->along;
  const int64_t n = whole->shape[axis];
  const bool is_smooth = fft_is_smooth(n);
  const int64_t length = is_smooth ? n : fft_convolution_length(n);
  fft_pass inner = {
      .axes = whole->axes, .along = axis, .loaded = length, .stored = length, .scale = 1};
  memcpy(inner.shape, whole->shape, sizeof inner.shape);
  inner.shape[axis] = length;

  const int64_t first_part = fft_first_part(length, longest);
  const bool is_direct =
      is_smooth && whole->sides[FFT_FROM].form != FFT_REAL && whole->sides[FFT_TO].form != FFT_REAL;
  const bool needs_two = first_part < length && (!is_direct || length / first_part > longest);
  int64_t end = planning->middle_reals;
  fft_side spares[2] = {take_array(planning, inner.shape, false, &end)};
  spares[1] = needs_two ? take_array(planning, inner.shape, false, &end) : spares[0];
  if (is_direct) {
    add_parts(planning, whole, longest, false, spares);
    return;
  }

  const int64_t chirp = !is_smooth && planning->table != nullptr
                            ? fft_add_chirp(planning->table, n, length, whole->is_inverse)
                            : 0;
  fft_pass *copy = add_pass(planning, whole);
  copy->axes = 0;
  copy->shape[axis] = copy->stored = length;
  copy->sides[FFT_TO] = spares[0];
  if (!is_smooth) set_factors(copy, chirp);

  inner.is_inverse = is_smooth && whole->is_inverse;
  inner.sides[FFT_FROM] = spares[0];
  add_parts(planning, &inner, longest, true, spares);
  if (!is_smooth) {
    inner.is_inverse = true;
    set_factors(&inner, chirp + 2 * n);
    inner.sides[FFT_FROM] = spares[0];
    add_parts(planning, &inner, longest, true, spares);
  }

  copy = add_pass(planning, whole);
  copy->axes = 0;
  copy->shape[axis] = copy->loaded = whole->stored;
  copy->real_length = 0;
  copy->sides[FFT_FROM] = spares[0];
  if (!is_smooth) set_factors(copy, chirp);
}

static bool is_contiguous(const fft_side *side, int32_t axis) {
  return side->strides[axis] == (side->form == FFT_INTERLEAVED ? 2 : 1);
}

// A bias goes to real parts only, so it would miss the odd positions of a real result.
static bool can_fold(const fft_pass *whole, bool has_bias) {
  const fft_side *sides = whole->sides;
  return (sides[FFT_FROM].form == FFT_REAL || (sides[FFT_TO].form == FFT_REAL && !has_bias)) &&
         whole->shape[whole->along] % 2 == 0 && is_contiguous(&sides[FFT_FROM], whole->along) &&
         is_contiguous(&sides[FFT_TO], whole->along);
}

// A long row of reals is a complex one of half the length, and a pass that folds.
static void add_folded_axis(planner *planning, const fft_pass *whole, int64_t longest) {
  const int32_t axis = whole->along;
  const int32_t real_side = whole->is_inverse ? FFT_TO : FFT_FROM;
  const int64_t n = whole->shape[axis] / 2;
  const int64_t middle_reals = planning->middle_reals;
  fft_pass half = *whole;
  half.shape[axis] = n + 1;
  half.sides[!real_side] = take_array(planning, half.shape, false, &planning->middle_reals);
  half.shape[axis] = half.loaded = half.stored = n;
  half.real_length = 0;
  half.sides[real_side].form = FFT_INTERLEAVED;
  half.sides[real_side].strides[axis] = 2;
  fft_pass fold = *whole;
  fold.axes = 0;
  fold.folds = true;
  fold.sides[real_side] = half.sides[!real_side];
  if (whole->is_inverse) add_pass(planning, &fold);
  add_long_axis(planning, &half, longest);
  if (!whole->is_inverse) add_pass(planning, &fold);
  planning->middle_reals = middle_reals;
}

// Between rounds the values are complex and interleaved: in y if it can hold that.
static fft_side choose_middle(planner *planning, const tenon_fft_attrs *attrs) {
  const bool to_real = attrs->kind == TENON_FFT_REAL_INVERSE;
  const tenon_fft_layout layout = tenon_fft_side(attrs, !to_real);
  if (!layout.is_planar && (!to_real || attrs->in_place)) return side_of(FFT_Y, &layout);
  const bool has_inner_batch =
      layout.shape[0] > 1 && layout.strides[0] < layout.strides[FFT_LAST_AXIS];
  return take_array(planning, layout.shape, has_inner_batch, &planning->middle_reals);
}

// A round's pass, but for its sides.
static fft_pass describe_round(const tenon_fft_attrs *attrs, uint32_t axes) {
  const tenon_fft_layout in = tenon_fft_side(attrs, false);
  const tenon_fft_layout out = tenon_fft_side(attrs, true);
  const bool to_real = attrs->kind == TENON_FFT_REAL_INVERSE;
  fft_pass pass = {.shape = {[DONE] = 1, [LEFT] = 1},
                   .is_inverse = to_real || attrs->kind == TENON_FFT_INVERSE,
                   .scale = 1};
  for (int32_t dim = 0; dim <= FFT_LAST_AXIS; dim++) {
    const bool is_taken = (axes & fft_axis_bit(dim)) != 0;
    pass.shape[dim] = is_taken ? fft_length(attrs, dim) : tenon_min(in.shape[dim], out.shape[dim]);
    if (is_taken) pass.along = dim;
    if (is_taken && pass.shape[dim] > 1) pass.axes |= fft_axis_bit(dim);
  }
  pass.loaded = in.shape[pass.along];
  pass.stored = out.shape[pass.along];
  if (to_real && pass.along == FFT_LAST_AXIS) pass.real_length = pass.stored;
  return pass;
}

void fft_make_plan(const tenon_fft_attrs *attrs, const fft_strategy *strategy, fft_table *table,
                   fft_plan *out_plan) {
  const tenon_fft_layout in = tenon_fft_side(attrs, false);
  const tenon_fft_layout out = tenon_fft_side(attrs, true);
  planner planning = {out_plan, table};
  out_plan->pass_count = 0;
  out_plan->workspace_reals = 0;
  if (in.elements == 0) return;

  fft_pass rounds[3];
  int32_t count = 0;
  for (const uint32_t *axes = strategy->rounds; *axes != 0; axes++) {
    rounds[count] = describe_round(attrs, *axes);
    const bool changes_form =
        rounds[count].along == FFT_LAST_AXIS && in.is_complex != out.is_complex;
    count += rounds[count].axes != 0 || changes_form;
  }
  if (count == 0) rounds[count++] = describe_round(attrs, fft_axis_bit(FFT_LAST_AXIS));

  const fft_side middle = count > 1 ? choose_middle(&planning, attrs) : side_of(FFT_Y, &out);
  for (int32_t i = 0; i < count; i++) {
    fft_pass *round = &rounds[out.is_complex ? i : count - 1 - i];
    round->sides[FFT_FROM] = i == 0 ? side_of(FFT_X, &in) : middle;
    round->sides[FFT_TO] = i == count - 1 ? side_of(FFT_Y, &out) : middle;
    const int64_t n = round->shape[round->along];
    if (n <= strategy->longest[round->along] && fft_is_smooth(n)) {
      add_pass(&planning, round);
    } else if (strategy->folds_long_rows && can_fold(round, attrs->store_bias != 0)) {
      add_folded_axis(&planning, round, strategy->longest[round->along]);
    } else {
      add_long_axis(&planning, round, strategy->longest[round->along]);
    }
  }
  out_plan->passes[out_plan->passes[0].folds].scale = attrs->load_scale;
  out_plan->passes[out_plan->pass_count - 1].bias = attrs->store_bias;
}

bool fft_continues(const fft_pass *pass, int32_t outer, int32_t inner, int64_t length) {
  for (int32_t i = 0; i < (pass->has_factors ? FFT_SIDES : FFT_FACTORS); i++) {
    if (pass->sides[i].strides[outer] != pass->sides[i].strides[inner] * length) return false;
  }
  return true;
}
