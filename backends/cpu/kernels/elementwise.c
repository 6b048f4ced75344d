// The functions of elementwise nodes, on blocks that stay in L1. A bool is 0 or 1 in a lane.
#include "kernels/elementwise.h"
#include "kernels/requantize.h"
#include "simd/functions.h"

INLINE vf truth(vi mask) {
  return (vf)(mask & (vi)splat(1));
}

static float floored_remainder(float a, float b) {
  const float rest = fmodf(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

// The rare functions go through the C library.
static vf each_lane(float (*function)(float), vf a) {
  for (int32_t lane = 0; lane < LANES; lane++) a[lane] = function(a[lane]);
  return a;
}

static vf each_pair(float (*function)(float, float), vf a, vf b) {
  for (int32_t lane = 0; lane < LANES; lane++) a[lane] = function(a[lane], b[lane]);
  return a;
}

INLINE vf pow_lanes(vf a, vf b) {
  if (!any_lane(b != 2)) return a * a;
  return any_lane(b != 3) ? each_pair(powf, a, b) : a * a * a;
}

INLINE vf apply(tenon_fn fn, vf a, vf b, vf condition, float alpha, float beta) {
  switch (fn) {
    case TENON_FN_ABS: return magnitude(a);
    case TENON_FN_NEG: return -a;
    case TENON_FN_SIGN: return choose(is_nan(a), a, truth(a > 0) - truth(a < 0));
    case TENON_FN_RELU: return at_least(a, splat(0));
    case TENON_FN_CLAMP: return clamp_lanes(a, alpha, beta);
    case TENON_FN_FLOOR: return floor_lanes(a);
    case TENON_FN_CEIL: return -floor_lanes(-a);
    case TENON_FN_ROUND: return round_lanes(a);
    case TENON_FN_TRUNC: return with_sign_of(floor_lanes(magnitude(a)), a);
    case TENON_FN_RECIPROCAL: return 1 / a;
    case TENON_FN_SQRT: return sqrt_lanes(a);
    case TENON_FN_EXP: return exp_lanes(a);
    case TENON_FN_LOG: return log_lanes(a);
    case TENON_FN_SIN: return each_lane(sinf, a);
    case TENON_FN_COS: return each_lane(cosf, a);
    case TENON_FN_TAN: return each_lane(tanf, a);
    case TENON_FN_ASIN: return each_lane(asinf, a);
    case TENON_FN_ACOS: return each_lane(acosf, a);
    case TENON_FN_ATAN: return each_lane(atanf, a);
    case TENON_FN_SINH: return each_lane(sinhf, a);
    case TENON_FN_COSH: return each_lane(coshf, a);
    case TENON_FN_TANH: return tanh_lanes(a);
    case TENON_FN_ASINH: return each_lane(asinhf, a);
    case TENON_FN_ACOSH: return each_lane(acoshf, a);
    case TENON_FN_ATANH: return each_lane(atanhf, a);
    case TENON_FN_ERF: return erf_lanes(a);
    case TENON_FN_SIGMOID: return sigmoid_lanes(a);
    case TENON_FN_SILU: return a * sigmoid_lanes(a);
    case TENON_FN_GELU: return gelu_lanes(a);
    case TENON_FN_GELU_TANH:
      return a * sigmoid_lanes(a * multiply_add(a * a, splat(0.0713548163F), splat(1.59576912F)));
    case TENON_FN_SOFTPLUS: return at_least(a, splat(0)) + log1p_lanes(exp_normal(-magnitude(a)));
    case TENON_FN_SOFTSIGN: return a / (1 + magnitude(a));
    case TENON_FN_LEAKY_RELU: return choose(a < 0, alpha * a, a);
    case TENON_FN_ELU: return beta * choose(a < 0, alpha * expm1_lanes(clamp_lanes(a, -80, 0)), a);
    case TENON_FN_HARD_SIGMOID: return clamp_lanes(alpha * a + beta, 0, 1);
    case TENON_FN_HARD_SWISH: return a * clamp_lanes((a + 3) * (1.0F / 6), 0, 1);
    case TENON_FN_IS_NAN: return truth(is_nan(a));
    case TENON_FN_IS_INF: return truth(magnitude(a) == INFINITY);
    case TENON_FN_NOT: return truth(a == 0);
    case TENON_FN_ADD: return a + b;
    case TENON_FN_SUB: return a - b;
    case TENON_FN_MUL: return a * b;
    case TENON_FN_DIV: return a / b;
    case TENON_FN_POW: return pow_lanes(a, b);
    case TENON_FN_MIN: return choose(is_nan(b), b, at_most(a, b));
    case TENON_FN_MAX: return choose(is_nan(b), b, at_least(a, b));
    case TENON_FN_MOD: return each_pair(floored_remainder, a, b);
    case TENON_FN_FMOD: return each_pair(fmodf, a, b);
    case TENON_FN_PRELU: return choose(a < 0, a * b, a);
    case TENON_FN_EQUAL: return truth(a == b);
    case TENON_FN_LESS: return truth(a < b);
    case TENON_FN_LESS_EQUAL: return truth(a <= b);
    case TENON_FN_GREATER: return truth(a > b);
    case TENON_FN_GREATER_EQUAL: return truth(a >= b);
    case TENON_FN_AND: return a * b;
    case TENON_FN_OR: return at_least(a, b);
    case TENON_FN_XOR: return truth(a != b);
    default: return choose(condition != 0, a, b);
  }
}

enum { BLOCK = 512 };

// Value i of a block is at[i & mask]: a mask of 0 repeats one vector.
typedef struct values {
  const float *at;
  int64_t mask;
} values;

INLINE vf values_at(values from, int64_t i) {
  return load_real(TENON_F32, from.at, i & from.mask, LANES);
}

// It reads and writes whole vectors.
INLINE void apply_all(tenon_fn fn, const tenon_link *link, const values *slots, float *y,
                      int64_t count) {
  const values a = slots[link->operands[0]];
  const values b = tenon_fn_operands(fn) > 1 ? slots[link->operands[1]] : a;
  const values condition = tenon_fn_operands(fn) > 2 ? slots[link->operands[2]] : a;
  const float alpha = (float)link->alpha;
  const float beta = (float)link->beta;
  for (int64_t i = 0; i < count; i += LANES) {
    store_real(TENON_F32, y, i, LANES,
               apply(fn, values_at(a, i), values_at(b, i), values_at(condition, i), alpha, beta));
  }
}

#define ONE_CASE(fn) \
  case fn: apply_all((tenon_fn)(fn), link, slots, y, count); break;
#define FOUR_CASES(fn) ONE_CASE(fn) ONE_CASE((fn) + 1) ONE_CASE((fn) + 2) ONE_CASE((fn) + 3)
#define TWENTY_CASES(fn) \
  FOUR_CASES(fn)         \
  FOUR_CASES((fn) + 4) FOUR_CASES((fn) + 8) FOUR_CASES((fn) + 12) FOUR_CASES((fn) + 16)
static_assert(TENON_FN_COUNT <= 60, "run_link needs a case for each function");

static void run_link(const tenon_link *link, const values *slots, float *y, int64_t count) {
  switch ((int32_t)link->fn) {
    TWENTY_CASES(0)
    TWENTY_CASES(20)
    TWENTY_CASES(40)
    default: break;
  }
}

typedef struct source {
  tenon_dtype dtype;  // a constant; qu8 stands for qs8 too
  const void *data;
  int32_t flip;  // turns a code into the bits of 2^23 plus its unsigned form
  float zero;    // in that form
  float scale;
} source;

INLINE source source_of(tenon_dtype dtype, const tenon_call *call, int32_t input) {
  const tenon_type *type = &call->step->node->inputs[input]->type;
  const int32_t flip = type->dtype == TENON_QS8 ? 0x80 : 0;
  return (source){dtype, call->inputs[input].data, 0x4b000000 | flip,
                  0x1p23F + (float)(type->quantization.zero_point + flip),
                  type->quantization.scale};
}

INLINE vf load_source(source from, int64_t index, int64_t count) {
  if (from.dtype != TENON_QU8) return load_real(from.dtype, from.data, index, count);
  const vi codes = load_lanes((const char *)from.data + index, 1, count) ^ from.flip;
  return ((vf)codes - from.zero) * from.scale;
}

// Fills in whole vectors. `step` is 1, or 0 to repeat an element.
INLINE void widen_run(source from, int64_t first, int64_t step, float *to, int64_t count) {
  int64_t i = 0;
  if (step == 0) {
    const vf value = splat(load_source(from, first, 1)[0]);
    for (; i < count; i += LANES) store_real(TENON_F32, to, i, LANES, value);
    return;
  }
  for (; i + LANES <= count; i += LANES)
    store_real(TENON_F32, to, i, LANES, load_source(from, first + i, LANES));
  if (i < count) store_real(TENON_F32, to, i, LANES, load_source(from, first + i, count - i));
}

// Some elements of the result, which start at a column of a row of the walk.
typedef struct block {
  int64_t first, count;
  int64_t row, column;
} block;

INLINE values fetch_as(tenon_dtype dtype, const elementwise_job *job, int32_t input,
                       const block *part, float *buffer) {
  const walk *over = &job->plan->over;
  const source from = source_of(dtype, job->call, input);
  const int64_t elements = job->call->step->node->inputs[input]->elements;
  const bool is_flat = elements == over->total || elements == 1;
  const int64_t step = over->strides[input][0];
  int64_t start =
      is_flat ? part->first * step : walk_offset(over, input, 1, part->row) + part->column * step;
  if (is_flat || part->column + part->count <= over->sizes[0]) {
    if (dtype == TENON_F32 && step == 1 && part->count % LANES == 0)
      return (values){(const float *)from.data + start, -1};
    widen_run(from, start, step, buffer, step == 0 ? 1 : part->count);
    return (values){buffer, -step};
  }
  // Short rows are put side by side. Each overwrites what the one before wrote past its end.
  int64_t row = part->row;
  int64_t rows_left = over->sizes[1] - row % over->sizes[1];
  for (int64_t done = 0, column = part->column; done < part->count; column = 0) {
    const int64_t count = tenon_min(over->sizes[0] - column, part->count - done);
    widen_run(from, start, step, buffer + done, count);
    done += count;
    row++;
    start += over->strides[input][1] - column * step;
    if (--rows_left > 0) continue;
    rows_left = over->sizes[1];
    start = walk_offset(over, input, 1, row);
  }
  store_real(TENON_F32, buffer, part->count, LANES, splat(0));
  return (values){buffer, -1};
}

static values fetch(const elementwise_job *job, int32_t input, const block *part, float *buffer) {
  switch (job->call->step->node->inputs[input]->type.dtype) {
    case TENON_F16: return fetch_as(TENON_F16, job, input, part, buffer);
    case TENON_BF16: return fetch_as(TENON_BF16, job, input, part, buffer);
    case TENON_BOOL: return fetch_as(TENON_BOOL, job, input, part, buffer);
    case TENON_QS8:
    case TENON_QU8: return fetch_as(TENON_QU8, job, input, part, buffer);
    default: return fetch_as(TENON_F32, job, input, part, buffer);
  }
}

INLINE void narrow_as(tenon_dtype dtype, const float *from, void *y, int64_t first, int64_t count) {
  int64_t i = 0;
  for (; i + LANES <= count; i += LANES)
    store_real(dtype, y, first + i, LANES, load_real(TENON_F32, from, i, LANES));
  if (i < count) store_real(dtype, y, first + i, count - i, load_real(TENON_F32, from, i, LANES));
}

INLINE vf steps_of(const float *from, int64_t index, float multiplier) {
  const vf steps = load_real(TENON_F32, from, index, LANES) * multiplier;
  return zero_where(is_nan(steps), steps);
}

static void quantize(const tenon_node *node, const float *from, char *y, int64_t count) {
  const tenon_scaling scaling = node->scaling;
  const float multiplier = scaling.multipliers[0];
  const bool is_unsigned = node->outputs[0]->type.dtype == TENON_QU8;
  vf steps[4];
  int64_t i = 0;
  for (; i + (int64_t)sizeof(vi) <= count; i += sizeof(vi)) {
    UNROLL for (int64_t v = 0; v < 4; v++) steps[v] = steps_of(from, i + v * LANES, multiplier);
    store_scaled(&scaling, is_unsigned, steps, sizeof(vi), 4, y + i);
  }
  for (; i < count; i += LANES) {
    steps[0] = steps_of(from, i, multiplier);
    store_scaled(&scaling, is_unsigned, steps, count - i, 1, y + i);
  }
}

static void narrow(const tenon_node *node, const float *from, void *y, int64_t first,
                   int64_t count) {
  switch (node->outputs[0]->type.dtype) {
    case TENON_QS8:
    case TENON_QU8: quantize(node, from, (char *)y + first, count); break;
    case TENON_F16: narrow_as(TENON_F16, from, y, first, count); break;
    case TENON_BF16: narrow_as(TENON_BF16, from, y, first, count); break;
    case TENON_BOOL: narrow_as(TENON_BOOL, from, y, first, count); break;
    default: narrow_as(TENON_F32, from, y, first, count); break;
  }
}

// A block stays within a row unless rows are short, and has whole vectors unless it is short.
static block block_at(const walk *over, int64_t first, int64_t end) {
  const int64_t width = over->sizes[0];
  block part = {first, tenon_min(end - first, BLOCK), 0, first};
  if (over->rank > 1) {
    part.row = first / width;
    part.column = first % width;
    // Blocks that start at the same column can share a row that is broadcast.
    const int64_t period = width * LANES / tenon_min(width & -width, LANES);
    if (width >= BLOCK / 2) {
      part.count = tenon_min(part.count, width - part.column);
    } else if (period < part.count) {
      part.count -= part.count % period;
    }
  }
  if (part.count > BLOCK / 4) part.count -= part.count % LANES;
  return part;
}

// The residual sum of a quantized network stays in registers. Returns how far it got.
static int64_t add_codes(const elementwise_job *job, int64_t begin, int64_t end) {
  const tenon_node *node = job->call->step->node;
  const source a = source_of(TENON_QU8, job->call, 0);
  const source b = source_of(TENON_QU8, job->call, 1);
  const bool is_unsigned = node->outputs[0]->type.dtype == TENON_QU8;
  const tenon_scaling scaling = job->plan->sum_scaling;
  const float multiplier = scaling.multipliers[0];
  char *y = job->call->outputs[0].data;
  for (; begin + (int64_t)sizeof(vi) <= end; begin += sizeof(vi)) {
    vf steps[4];
    UNROLL for (int64_t v = 0, at = begin; v < 4; v++, at += LANES) steps[v] =
        (load_source(a, at, LANES) + load_source(b, at, LANES)) * multiplier;
    store_scaled(&scaling, is_unsigned, steps, sizeof(vi), 4, y + begin);
  }
  return begin;
}

void FOR_ISA(elementwise_reals)(const elementwise_job *job, int64_t begin, int64_t end) {
  const elementwise_plan *plan = job->plan;
  if (plan->sum_scaling.count > 0) begin = add_codes(job, begin, end);
  const tenon_node *node = job->call->step->node;
  const tenon_dtype dtype = node->outputs[0]->type.dtype;
  void *y = job->call->outputs[0].data;
  const int32_t last = plan->chain.count - 1;
  alignas(64) float buffers[TENON_CHAIN_INPUTS + TENON_CHAIN_LINKS][BLOCK + LANES];
  values slots[TENON_CHAIN_INPUTS + TENON_CHAIN_LINKS];
  block before = {.column = -1};
  for (int64_t first = begin; first < end;) {
    const block part = block_at(&plan->over, first, end);
    const bool is_in_step =
        plan->over.rank == 2 && part.column == before.column && part.count == before.count;
    for (int32_t i = 0; i < node->input_count && node->inputs[i] != nullptr; i++) {
      const bool is_same = (first > begin && node->inputs[i]->elements == 1) ||
                           (is_in_step && plan->over.strides[i][1] == 0);
      if (!is_same) slots[i] = fetch(job, i, &part, buffers[i]);
    }
    before = part;
    const bool is_direct = dtype == TENON_F32 && part.count % LANES == 0;
    for (int32_t i = 0; i <= last; i++) {
      float *to = i == last && is_direct ? (float *)y + first
                                         : buffers[TENON_CHAIN_INPUTS + plan->buffers[i]];
      run_link(&plan->chain.links[i], slots, to, part.count);
      slots[TENON_CHAIN_INPUTS + i] = (values){to, -1};
    }
    if (!is_direct)
      narrow(node, buffers[TENON_CHAIN_INPUTS + plan->buffers[last]], y, first, part.count);
    first += part.count;
  }
}
