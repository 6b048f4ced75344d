// Elementwise functions and sums of integers. They are worked out in 64 bits, and wrap when stored.
// The compiler vectorizes these loops.
#include "kernels/elementwise.h"
#include "kernels/sums.h"

enum { BLOCK = 256 };

#define FOR_BLOCK for (int64_t i = 0; i < count; i++)

// `step` is 1, or 0 to repeat an element.
static void widen(tenon_dtype dtype, const void *data, int64_t first, int64_t step,
                  int64_t *restrict to, int64_t wanted) {
  const int64_t count = step == 0 ? 1 : wanted;
  if (dtype == TENON_I64) {
    memcpy(to, (const int64_t *)data + first, count * sizeof *to);
  } else if (dtype == TENON_I32) {
    FOR_BLOCK to[i] = ((const int32_t *)data)[first + i];
  } else {
    const int64_t flip = dtype == TENON_I8 ? 0x80 : 0;
    FOR_BLOCK to[i] = (((const uint8_t *)data)[first + i] ^ flip) - flip;
  }
  for (int64_t i = count; i < wanted; i++) to[i] = to[0];
}

static void narrow(tenon_dtype dtype, const int64_t *restrict from, void *data, int64_t first,
                   int64_t count) {
  if (dtype == TENON_I64) {
    memcpy((int64_t *)data + first, from, count * sizeof *from);
  } else if (dtype == TENON_I32) {
    FOR_BLOCK((uint32_t *)data)[first + i] = (uint32_t)from[i];
  } else {
    FOR_BLOCK((uint8_t *)data)[first + i] = (uint8_t)from[i];
  }
}

INLINE int64_t times(int64_t a, int64_t b) {
  return (int64_t)((uint64_t)a * (uint64_t)b);
}

INLINE int64_t plus(int64_t a, int64_t b) {
  return (int64_t)((uint64_t)a + (uint64_t)b);
}

static int64_t power(int64_t base, int64_t exponent) {
  int64_t result = exponent >= 0 || base == 1 || base == -1;
  for (uint64_t rest = exponent; rest != 0; rest >>= 1, base = times(base, base)) {
    if ((rest & 1) != 0) result = times(result, base);
  }
  return result;
}

// The processor traps on a divisor of 0, and can on one of -1.
INLINE int64_t quotient(int64_t a, int64_t b) {
  return b == 0 || b == -1 ? times(a, b) : a / b;
}

INLINE int64_t rest_of(int64_t a, int64_t b, bool floors) {
  const int64_t rest = b == 0 || b == -1 ? 0 : a % b;
  return floors && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static void apply(tenon_fn fn, int64_t *restrict a, const int64_t *b, const int64_t *condition,
                  int64_t count) {
  switch (fn) {
    case TENON_FN_ABS: FOR_BLOCK a[i] = a[i] < 0 ? times(a[i], -1) : a[i]; break;
    case TENON_FN_NEG: FOR_BLOCK a[i] = times(a[i], -1); break;
    case TENON_FN_SIGN: FOR_BLOCK a[i] = (a[i] > 0) - (a[i] < 0); break;
    case TENON_FN_RELU: FOR_BLOCK a[i] = tenon_max(a[i], 0); break;
    case TENON_FN_ADD: FOR_BLOCK a[i] = plus(a[i], b[i]); break;
    case TENON_FN_SUB: FOR_BLOCK a[i] = plus(a[i], times(b[i], -1)); break;
    case TENON_FN_MUL: FOR_BLOCK a[i] = times(a[i], b[i]); break;
    case TENON_FN_DIV: FOR_BLOCK a[i] = quotient(a[i], b[i]); break;
    case TENON_FN_POW: FOR_BLOCK a[i] = power(a[i], b[i]); break;
    case TENON_FN_MIN: FOR_BLOCK a[i] = tenon_min(a[i], b[i]); break;
    case TENON_FN_MAX: FOR_BLOCK a[i] = tenon_max(a[i], b[i]); break;
    case TENON_FN_MOD:
    case TENON_FN_FMOD: FOR_BLOCK a[i] = rest_of(a[i], b[i], fn == TENON_FN_MOD); break;
    case TENON_FN_PRELU: FOR_BLOCK a[i] = a[i] < 0 ? times(a[i], b[i]) : a[i]; break;
    case TENON_FN_EQUAL: FOR_BLOCK a[i] = a[i] == b[i]; break;
    case TENON_FN_LESS: FOR_BLOCK a[i] = a[i] < b[i]; break;
    case TENON_FN_LESS_EQUAL: FOR_BLOCK a[i] = a[i] <= b[i]; break;
    case TENON_FN_GREATER: FOR_BLOCK a[i] = a[i] > b[i]; break;
    case TENON_FN_GREATER_EQUAL: FOR_BLOCK a[i] = a[i] >= b[i]; break;
    default: FOR_BLOCK a[i] = condition[i] != 0 ? a[i] : b[i]; break;
  }
}

void FOR_ISA(elementwise_integers)(const elementwise_job *job, int64_t begin, int64_t end) {
  const tenon_node *node = job->call->step->node;
  const walk *over = &job->plan->over;
  const tenon_fn fn = job->plan->chain.links[0].fn;
  int64_t operands[3][BLOCK] = {{0}};
  for (int64_t count = 0; begin < end; begin += count) {
    count = tenon_min(tenon_min(end - begin, BLOCK), over->sizes[0] - begin % over->sizes[0]);
    for (int32_t i = 0; i < tenon_fn_operands(fn); i++) {
      widen(node->inputs[i]->type.dtype, job->call->inputs[i].data, walk_offset(over, i, 0, begin),
            over->strides[i][0], operands[i], count);
    }
    apply(fn, operands[0], operands[1], operands[2], count);
    narrow(node->outputs[0]->type.dtype, operands[0], job->call->outputs[0].data, begin, count);
  }
}

void FOR_ISA(sum_integers)(const sum_job *job, int64_t begin, int64_t end) {
  const reduce_shape *shape = job->shape;
  const int64_t width = shape->is_along_rows ? shape->reduced.sizes[0] : shape->kept.sizes[0];
  int64_t terms[BLOCK] = {};
  for (int64_t outputs = 0; begin < end; begin += outputs) {
    outputs =
        shape->is_along_rows ? 1 : tenon_min(tenon_min(end - begin, BLOCK), width - begin % width);
    int64_t sums[BLOCK] = {};
    for (int64_t at = job->first; at < job->end;) {
      const int64_t count = shape->is_along_rows ? tenon_min(width - at % width, BLOCK) : outputs;
      widen(job->from, job->x,
            reduce_offset(&shape->kept, begin) + reduce_offset(&shape->reduced, at), 1, terms,
            count);
      FOR_BLOCK sums[i] = plus(sums[i], terms[i]);
      at += shape->is_along_rows ? count : 1;
    }
    for (int64_t i = 1; shape->is_along_rows && i < tenon_min(width, BLOCK); i++)
      sums[0] = plus(sums[0], sums[i]);
    narrow(job->to, sums, job->y, begin, outputs);
  }
}
