// An 8-bit fully_connected, a row at a time. It is for products so small that the GEMM driver's
// staging and last store would take most of their time.
#include <stdio.h>
#include <stdlib.h>

#include "gemm.h"
#include "kernels/requantize.h"

enum { CHUNK = 16 };  // values of k, half of them in each half of a vector

// The weights of one chunk for 8 columns, less their zero point. The last chunk overlaps the one
// before it, and has zeros there.
typedef struct chunk {
  int16_t weights[4][2][2][4][2];  // [word][column / 4][half][column % 4][value]
} chunk;

// What is kept for each 8 columns.
typedef struct row_columns {
  uint32_t starts[LANES];  // the bias, less what the zero point of x adds
  float multipliers[LANES];
} row_columns;

typedef struct row_plan {
  int64_t m, k, n;
  bool is_unsigned;
  tenon_scaling scaling;
  row_columns columns[];
} row_plan;

static const char *refuse(const tenon_step *step) {
  const tenon_tensor *w = step->node->inputs[TENON_INPUT_W];
  return w->data == nullptr || w->type.shape[0] == 0
             ? "it takes only constant weights that are not empty"
             : nullptr;
}

static double cost(const tenon_step *step) {
  const int64_t *x = step->node->inputs[TENON_INPUT_X]->type.shape;
  const tenon_tensor *w = step->node->inputs[TENON_INPUT_W];
  const int64_t vectors = tenon_ceil_div(w->type.shape[1], LANES);
  const double each = 12 + 8.5 * (double)tenon_ceil_div(x[1], CHUNK);
  const double cycles = (double)x[0] * ((double)vectors * each + gemm_fetch_cycles(w->bytes));
  return cycles * cpu_threads_for(step->host, cycles);  // since it uses only one
}

static int32_t weight_at(const tenon_tensor *w, int64_t k, int64_t column) {
  const int64_t at = k * w->type.shape[1] + column;
  const int32_t code = w->type.dtype == TENON_QU8 ? ((const uint8_t *)w->data)[at]
                                                  : (((const uint8_t *)w->data)[at] ^ 0x80) - 128;
  return code - w->type.quantization.zero_point;
}

static void fill_weights(const void *argument, void *packed) {
  const tenon_step *step = argument;
  const row_plan *plan = step->state;
  const int64_t chunks = tenon_ceil_div(plan->k, CHUNK);
  const int64_t overlap = plan->k > CHUNK ? chunks * CHUNK - plan->k : 0;
  memset(packed, 0, tenon_ceil_div(plan->n, LANES) * chunks * sizeof(chunk));
  for (int64_t k = 0; k < plan->k; k++) {
    const int64_t i = k % CHUNK + (k / CHUNK == chunks - 1 ? overlap : 0);
    for (int64_t j = 0; j < plan->n; j++) {
      chunk *to = (chunk *)packed + j / LANES * chunks + k / CHUNK;
      to->weights[i / 2 % 4][j / 4 % 2][i / 8][j % 4][i % 2] =
          (int16_t)weight_at(step->node->inputs[TENON_INPUT_W], k, j);
    }
  }
}

static tenon_status prepare(tenon_step *step) {
  const tenon_node *node = step->node;
  const tenon_type *x = &node->inputs[TENON_INPUT_X]->type;
  const tenon_tensor *w = node->inputs[TENON_INPUT_W];
  const int64_t vectors = tenon_ceil_div(w->type.shape[1], LANES);
  row_plan *plan = calloc(1, sizeof *plan + vectors * sizeof(row_columns));
  if (plan == nullptr) return step->host->fail(TENON_OUT_OF_MEMORY, "out of memory");
  step->state = plan;
  *plan =
      (row_plan){x->shape[0], x->shape[1], w->type.shape[1], x->dtype == TENON_QU8, node->scaling};
  const int32_t x_zero = x->quantization.zero_point - (plan->is_unsigned ? 128 : 0);
  for (int64_t j = 0; j < plan->n; j++) {
    uint32_t *start = &plan->columns[j / LANES].starts[j % LANES];
    if ((node->features & TENON_FEATURE_BIAS) != 0)
      *start = ((const uint32_t *)node->inputs[TENON_INPUT_BIAS]->data)[j];
    for (int64_t k = 0; k < plan->k; k++) *start -= (uint32_t)(x_zero * weight_at(w, k, j));
    plan->columns[j / LANES].multipliers[j % LANES] = node->scaling.multipliers[j];
  }
  char layout[96];
  (void)snprintf(layout, sizeof layout, "row %d %d %jd", (int)w->type.dtype,
                 w->type.quantization.zero_point, (intmax_t)plan->k);
  const int64_t bytes = vectors * tenon_ceil_div(plan->k, CHUNK) * (int64_t)sizeof(chunk);
  return step->host->pack(step, TENON_INPUT_W, &(tenon_packing){layout, bytes, fill_weights, step});
}

INLINE void add_chunk(__m128i bytes, const chunk *from, vi sums[2]) {
  const __m256i x = _mm256_cvtepi8_epi16(bytes);
  const __m256i words[4] = {_mm256_shuffle_epi32(x, 0x00), _mm256_shuffle_epi32(x, 0x55),
                            _mm256_shuffle_epi32(x, 0xaa), _mm256_shuffle_epi32(x, 0xff)};
  UNROLL for (int64_t i = 0; i < 8; i++) {
    const vi weights = load_lanes(from->weights[i / 2][i % 2], 4, LANES);
    sums[i % 2] = add_ints(sums[i % 2], dot_pairs((vi)words[i / 2], weights));
  }
}

static tenon_status run(const tenon_call *call) {
  const row_plan *plan = call->step->state;
  const uint8_t *x = call->inputs[TENON_INPUT_X].data;
  char *y = call->outputs[0].data;
  const __m128i flip = _mm_set1_epi8(plan->is_unsigned ? INT8_MIN : 0);
  const int64_t k = plan->k;
  for (int64_t row = 0; row < plan->m; row++, x += k, y += plan->n) {
    const __m128i last = k >= CHUNK ? _mm_loadu_si128((const void *)(x + k - CHUNK))
                                    : _mm_set_epi64x(k > 8 ? load_few(x + 8, k - 8) : 0,
                                                     load_few(x, tenon_min(k, 8)));
    const chunk *next = call->inputs[TENON_INPUT_W].data;
    const row_columns *columns = plan->columns;
    for (int64_t left = 0; left < plan->n; left += LANES, columns++) {
      vi sums[2] = {{0}};
      ROLLED for (int64_t at = 0; at < k - CHUNK; at += CHUNK)
          add_chunk(_mm_loadu_si128((const void *)(x + at)) ^ flip, next++, sums);
      add_chunk(last ^ flip, next++, sums);
      const vi sum = add_ints(__builtin_shufflevector(sums[0], sums[1], 0, 1, 2, 3, 12, 13, 14, 15),
                              __builtin_shufflevector(sums[0], sums[1], 4, 5, 6, 7, 8, 9, 10, 11));
      const vf scaled =
          __builtin_convertvector(add_ints(sum, load_lanes(columns->starts, 4, LANES)), vf) *
          load_real(TENON_F32, columns->multipliers, 0, LANES);
      store_scaled(&plan->scaling, plan->is_unsigned, &scaled, plan->n - left, 1, y + left);
    }
  }
  return TENON_OK;
}

const tenon_kernel cpu_row_product = {
    .op = "fully_connected",
    .dtypes = TENON_DTYPE_BIT(TENON_QS8) | TENON_DTYPE_BIT(TENON_QU8),
    .features = TENON_FEATURE_BIAS | TENON_FEATURE_CLAMP,
    .refuse = refuse,
    .cost = cost,
    .prepare = prepare,
    .release = cpu_release,
    .run = run};
