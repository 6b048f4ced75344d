// attention in standard OpenCL C, for BAND queries a work-group.

#define KEYS 128
#define SCORE_PITCH (KEYS / 4 + 1)

INLINE float4 add_products(float4 sums, float4 factors, const float4 terms[4]) {
  return factors.w * terms[3] +
         (factors.z * terms[2] + (factors.y * terms[1] + (factors.x * terms[0] + sums)));
}

// A work-item scores four queries that follow each other against every 32nd key.
INLINE void score(local const float4 *queries, local const float4 *keys, float4 scores[4]) {
  const int item = get_local_id(0);
#pragma unroll 2
  for (int quad = 0; quad < QUADS; quad++) {
    float4 k[4];
    UNROLL for (int j = 0; j < 4; j++) k[j] = keys[(item % 32 + 32 * j) * PITCH + quad];
    TRANSPOSE4(float4, k);
    UNROLL for (int i = 0; i < 4; i++) scores[i] =
        add_products(scores[i], queries[(item / 32 * 4 + i) * PITCH + quad], k);
  }
}

// Turns the block's scores into weights. Each query has QUADS work-items, which all know its
// greatest score, and each have a part of its total. Gives what earlier sums are to be scaled by.
INLINE float weigh(local float4 *scores, local float4 *shared, float *greatest, float *total) {
  const int item = get_local_id(0);
  scores += item / QUADS * SCORE_PITCH + item % QUADS;
  float4 own[4];
  UNROLL for (int i = 0; i < 4; i++) own[i] = scores[i * QUADS];
  float4 most = fmax(fmax(own[0], own[1]), fmax(own[2], own[3]));
  ((local float *)shared)[item] = fmax(fmax(most.x, most.y), fmax(most.z, most.w));
  barrier(CLK_LOCAL_MEM_FENCE);
  most = fmax(shared[item / QUADS * 2], shared[item / QUADS * 2 + 1]);
  const float before = *greatest;
  *greatest = fmax(before, fmax(fmax(most.x, most.y), fmax(most.z, most.w)));
  const float shift = to_shift(*greatest);
  const float factor = exp(before - shift);
  float4 sums = 0;
  UNROLL for (int i = 0; i < 4; i++) sums += scores[i * QUADS] = exp(own[i] - shift);
  *total = *total * factor + ((sums.x + sums.y) + (sums.z + sums.w));
  return factor;
}

// A work-item has four columns of every eighth query, and a quarter of the keys.
INLINE void mix_values(local const float4 *weights, local const float4 *values,
                       local const float *factors, float4 sums[4]) {
  const int item = get_local_id(0), query = item / QUADS % 8;
  UNROLL for (int i = 0; i < 4; i++) sums[i] *= factors[query + 8 * i];
#pragma unroll 2
  for (int step = 0; step < 8; step++) {
    const int quad = item / 64 * 8 + step;
    float4 v[4];
    UNROLL for (int j = 0; j < 4; j++) v[j] = values[(4 * quad + j) * PITCH + item % QUADS];
    UNROLL for (int i = 0; i < 4; i++) sums[i] =
        add_products(sums[i], weights[(query + 8 * i) * SCORE_PITCH + quad], v);
  }
}

kernel __attribute__((reqd_work_group_size(256, 1, 1))) void attention(attention_params p,
                                                                       attention_places places,
                                                                       BUFFERS) {
  local float4 queries[BAND * PITCH], values[KEYS * PITCH], shared[64];
  local float4 keys[KEYS * PITCH];  // and then the scores
  local float factors[BAND];
  const head own = FIND_HEAD(BAND);
  const int item = get_local_id(0);
  float greatest = -INFINITY, total = 0;
  float4 sums[4] = {0};
  for (index_t first = 0; first < (index_t)p.n; first += KEYS) {
    packed4 words[4];
    raw masks[4][4];
    UNROLL for (int j = 0; j < 4; j++) {
      words[j] = load_share(own.v, first + BAND * j, own.left);
      UNROLL for (int i = 0; i < 4; i++) masks[i][j] =
          load_mask(&p, &own, own.top + item / 32 * 4 + i, first + item % 32 + 32 * j);
    }
    float4 scores[4] = {0};
    for (index_t depth = 0; depth < (index_t)p.depth; depth += BAND) {
      packed4 key_words[4];
      UNROLL for (int j = 0; j < 4; j++) key_words[j] = load_share(own.k, first + BAND * j, depth);
      store_share(queries, load_share(own.q, own.top, depth));
      UNROLL for (int j = 0; j < 4; j++) store_share(keys + BAND * j * PITCH, key_words[j]);
      barrier(CLK_LOCAL_MEM_FENCE);
      score(queries, keys, scores);
      barrier(CLK_LOCAL_MEM_FENCE);
    }
    UNROLL for (int i = 0; i < 4; i++) {
      store_share(values + BAND * i * PITCH, words[i]);
      const float each[4] = {scores[i].x, scores[i].y, scores[i].z, scores[i].w};
      local float *row = (local float *)(keys + (item / 32 * 4 + i) * SCORE_PITCH) + item % 32;
      UNROLL for (int j = 0; j < 4; j++) row[32 * j] =
          to_score(&p, each[j], masks[i][j], first + item % 32 + 32 * j);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const float factor = weigh(keys, shared, &greatest, &total);
    if (item % QUADS == 0) factors[item / QUADS] = factor;
    barrier(CLK_LOCAL_MEM_FENCE);
    mix_values(keys, values, factors, sums);
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  ((local float *)shared)[item] = total;
  UNROLL for (int i = 0; i < 4; i++) values[item / 64 * 256 + 64 * i + item % 64] = sums[i];
  barrier(CLK_LOCAL_MEM_FENCE);
  const float4 parts = shared[item / QUADS * 2] + shared[item / QUADS * 2 + 1];
  const float4 sum =
      (values[item] + values[item + 256]) + (values[item + 512] + values[item + 768]);
  store_result(&p, &own, own.top + item / QUADS, own.left + item % QUADS * 4, sum,
               (parts.x + parts.y) + (parts.z + parts.w));
}
