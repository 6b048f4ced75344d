// attention in f16 and bf16 on NVIDIA's tensor cores. Each warp has 16 queries, of which four
// neighbouring lanes share two. All products are in tf32, which holds the operands exactly, and a
// weight as a high and a low part.

#define KEYS 64
#define SETS (KEYS / 8)

INLINE void multiply(float4 *sums, float a0, float a1, float a2, float a3, float b0, float b1) {
  float each[4] = {(*sums).x, (*sums).y, (*sums).z, (*sums).w};
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(each[0]), "+f"(each[1]), "+f"(each[2]), "+f"(each[3])
      : "r"(as_uint(a0)), "r"(as_uint(a1)), "r"(as_uint(a2)), "r"(as_uint(a3)), "r"(as_uint(b0)),
        "r"(as_uint(b1)));
  *sums = (float4)(each[0], each[1], each[2], each[3]);
}

INLINE float2 from_lane(float2 own, int distance) {
  float first, second;
  asm volatile("shfl.sync.bfly.b32 %0, %2, %4, 31, -1; shfl.sync.bfly.b32 %1, %3, %4, 31, -1;"
               : "=&f"(first), "=&f"(second)
               : "f"(own.x), "f"(own.y), "r"(distance));
  return (float2)(first, second);
}

// scores[set] has the keys 8 * set + 2 * (lane % 4) and the next, for one query and then the other.
INLINE void score(const packed4 queries[2][2], local const float4 *keys, float4 scores[SETS]) {
  const uint lane = get_local_id(0) % 32;
  UNROLL for (int i = 0; i < 2; i++) {
    const float4 first = from_raw4(unpack4(queries[0][i])),
                 second = from_raw4(unpack4(queries[1][i]));
    UNROLL for (int set = 0; set < SETS; set++) {
      const float4 k = keys[(8 * set + lane / 4) * PITCH + lane % 4 * 2 + i];
      multiply(&scores[set], first.x, second.x, first.y, second.y, k.x, k.y);
      multiply(&scores[set], first.z, second.z, first.w, second.w, k.z, k.w);
    }
  }
}

// The hardware's power of two errs by 2 ulp, and the product adds less than 2 units for each of x.
INLINE float4 to_weights(float4 x) {
  float each[4] = {x.x, x.y, x.z, x.w};
  UNROLL for (int i = 0; i < 4;
              i++) asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(each[i]) : "f"(each[i] * M_LOG2E_F));
  return (float4)(each[0], each[1], each[2], each[3]);
}

// sums[j] has the columns 8 * (lane % 4) + j and 4 further on, for one query and then the other.
INLINE void mix_values(float4 weights, local const float4 *values, float4 sums[4]) {
  const uint lane = get_local_id(0) % 32;
  const float4 even = values[lane % 4 * 2 * PITCH + lane / 4];
  const float4 odd = values[(lane % 4 * 2 + 1) * PITCH + lane / 4];
  const float4 high = as_float4((as_uint4(weights) + 0x1000) & 0xffffe000);
  UNROLL for (int part = 0; part < 2; part++) {
    const float4 w = part == 0 ? weights - high : high;
    multiply(&sums[0], w.x, w.z, w.y, w.w, even.x, odd.x);
    multiply(&sums[1], w.x, w.z, w.y, w.w, even.y, odd.y);
    multiply(&sums[2], w.x, w.z, w.y, w.w, even.z, odd.z);
    multiply(&sums[3], w.x, w.z, w.y, w.w, even.w, odd.w);
  }
}

// A part of a weight may be 0 or negative, which turns an infinite value into NaN. This gives the
// right result for such a column, which only the values that are not finite decide.
INLINE float mix_infinities(const attention_params *p, const head *own, index_t row, index_t column,
                            float greatest) {
  float sum = 0;
#pragma unroll 1
  for (index_t key = 0; key < (index_t)p->n && !isnan(sum); key++) {
    const float value = element(own->v, key, column);
    if (isfinite(value)) continue;
    float product = 0;
#pragma unroll 1
    for (index_t i = 0; i < (index_t)p->depth; i++)
      product += element(own->q, row, i) * element(own->k, key, i);
    sum += exp(to_score(p, product, load_mask(p, own, row, key), key) - greatest) * value;
  }
  return sum;
}

INLINE void write_row(const attention_params *p, const head *own, index_t row, float greatest,
                      float total, float4 first, float4 second) {
  const index_t left = own->left + (uint)get_local_id(0) % 4 * 8;
  store_result(p, own, row, left, first, total);
  store_result(p, own, row, left + 4, second, total);
  if (!any(isnan(first) | isnan(second)) || !(total > 0) || row >= (index_t)p->m) return;
#pragma unroll 1
  for (index_t column = left; column < min(left + 8, (index_t)p->width); column++) {
    if (isnan(element(own->y, row, column))) {
      own->y.first[row * own->y.stride + column] =
          to_bits(DTYPE, mix_infinities(p, own, row, column, greatest));
    }
  }
}

kernel __attribute__((reqd_work_group_size(256, 1, 1))) void attention(attention_params p,
                                                                       attention_places places,
                                                                       BUFFERS) {
  local float4 keys[KEYS * PITCH], values[KEYS * PITCH];
  const head own = FIND_HEAD(128);
  const uint item = get_local_id(0);
  const index_t row = own.top + item / 32 * 16 + item % 32 / 4;
  float2 greatest = -INFINITY, totals = 0;
  float4 sums[4] = {0};
  for (index_t first = 0; first < (index_t)p.n; first += KEYS) {
    packed4 words[2];
    UNROLL for (int j = 0; j < 2; j++) words[j] = load_share(own.v, first + BAND * j, own.left);
    raw masks[SETS][4];
    UNROLL for (int set = 0; set < SETS; set++) {
      UNROLL for (int i = 0; i < 4; i++) masks[set][i] =
          load_mask(&p, &own, row + i / 2 * 8, first + 8 * set + item % 4 * 2 + i % 2);
    }
    float4 scores[SETS] = {0};
    for (index_t depth = 0; depth < (index_t)p.depth; depth += BAND) {
      packed4 key_words[2], queries[2][2];
      UNROLL for (int j = 0; j < 2; j++) {
        key_words[j] = load_share(own.k, first + BAND * j, depth);
        UNROLL for (int i = 0; i < 2; i++) queries[i][j] =
            load_quad(own.q, row + 8 * i, depth + item % 4 * 8 + 4 * j);
      }
      barrier(CLK_LOCAL_MEM_FENCE);
      UNROLL for (int j = 0; j < 2; j++) store_share(keys + BAND * j * PITCH, key_words[j]);
      barrier(CLK_LOCAL_MEM_FENCE);
      score(queries, keys, scores);
    }
    if (p.depth == 0) barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int j = 0; j < 2; j++) store_share(values + BAND * j * PITCH, words[j]);

    float2 most = greatest;
    UNROLL for (int set = 0; set < SETS; set++) {
      const index_t key = first + 8 * set + item % 4 * 2;
      scores[set] = (float4)(to_score(&p, scores[set].x, masks[set][0], key),
                             to_score(&p, scores[set].y, masks[set][1], key + 1),
                             to_score(&p, scores[set].z, masks[set][2], key),
                             to_score(&p, scores[set].w, masks[set][3], key + 1));
      most = fmax(most, fmax(scores[set].xz, scores[set].yw));
    }
    most = fmax(most, from_lane(most, 1));
    most = fmax(most, from_lane(most, 2));
    const float2 shift = (float2)(to_shift(most.x), to_shift(most.y));
    const float2 factors = exp(greatest - shift);
    greatest = most;
    totals *= factors;
    UNROLL for (int j = 0; j < 4; j++) sums[j] *= factors.xxyy;
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int set = 0; set < SETS; set++) {
      const float4 weights = to_weights(scores[set] - shift.xxyy);
      totals += weights.xz + weights.yw;
      mix_values(weights, values + 8 * set * PITCH, sums);
    }
  }
  totals += from_lane(totals, 1);
  totals += from_lane(totals, 2);
  TRANSPOSE4(float4, sums);
  write_row(&p, &own, row, greatest.x, totals.x, sums[0], sums[1]);
  write_row(&p, &own, row + 8, greatest.y, totals.y, sums[2], sums[3]);
}
