// sparse_lengths_sum. A work-group has a few bags that follow each other, and a band of `lanes`
// times four columns. Each bag has a team, whose slots of `lanes` work-items share out its indices.
// DTYPE is that of the weights; CODES says that the table has 8-bit rows, and IN_F16 that sums are
// formed in f16, for which a team has one slot, since the order is prescribed.

#if IN_F16
#pragma OPENCL FP_CONTRACT OFF
#endif
#define STAGED 1024  // indices

// A work-item's share of the sum of some lengths.
INLINE long add_share(global const int *lengths, index_t begin, index_t end) {
  const int size = get_local_size(0);
  long share = 0;
  for (index_t first = begin + get_local_id(0); first < end; first += 8 * size) {
    UNROLL for (int i = 0; i < 8; i++) share +=
        first + i * size < end ? lengths[first + i * size] : 0;
  }
  return share;
}

// Every work-item of the group gets the sum.
INLINE long add_shares(long share, local long *shared) {
  const int item = get_local_id(0), size = get_local_size(0);
  shared[item] = share;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int width = size; width > 1; width = (width + 15) / 16) {
    const int next = (width + 15) / 16;
    if (item < next) {
      long total = 0;
      UNROLL for (int i = 0; i < 16; i++) total +=
          item + i * next < width ? shared[item + i * next] : 0;
      shared[item] = total;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  return shared[0];
}

typedef struct {
  long lengths, blocks;
} sum_blocks_places;

// Only for many bags: a bag's start is then the sum of the blocks before it and of the rest.
kernel void sum_blocks(sparse_params p, sum_blocks_places places, BUFFERS) {
  local long shared[256];
  const index_t begin = get_group_id(0) * SPARSE_BLOCK;
  const long total =
      add_shares(add_share(POINTER(int, lengths), begin, begin + SPARSE_BLOCK), shared);
  if (get_local_id(0) == 0) POINTER(long, blocks)[get_group_id(0)] = total;
}

INLINE float load_unaligned(global const uchar *from) {
  if (is_aligned(from, sizeof(raw))) return from_bits(DTYPE, *(global const raw *)from);
  uint bits = 0;
  UNROLL for (int i = 0; i < sizeof(raw); i++) bits |= (uint)from[i] << 8 * i;
  return from_bits(DTYPE, bits);
}

// An index, checked, with what its row is multiplied by.
typedef struct {
  index_t row;  // in elements of the table, or -1
  float weight;
#if CODES
  float scale, offset;
#endif
} term;

typedef struct {
  global const uchar *table, *scales, *offsets;
  global const long *indices;
  global const raw *weights;
  global fault_record *fault;
} term_sources;

INLINE term load_term(const sparse_params *p, const term_sources *from, index_t at) {
  const long row = from->indices[at];
  term made = {-1, from_bits(DTYPE, from->weights[at])};
  if ((ulong)row >= (ulong)p->rows) {
    record_fault(from->fault, FAULT_ROW, at, row);
    return made;
  }
  made.row = row * p->pitch;
#if CODES
  global const uchar *appended = from->table + made.row + p->dim;
  made.scale = load_unaligned(p->is_fused ? appended : from->scales + row * sizeof(raw));
  made.offset =
      load_unaligned(p->is_fused ? appended + sizeof(raw) : from->offsets + row * sizeof(raw));
#endif
  return made;
}

INLINE float4 rounded(float4 x) {
  return IN_F16 ? from_raw4(to_raw4(x)) : x;
}

#if CODES
typedef uchar element;
typedef uint stored4;

INLINE uint load_stored(const int access, global const uchar *from, index_t count) {
  if (access == AS_QUADS) return count > 0 ? *(global const uint *)from : 0;
  return as_uint((uchar4)(count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0,
                          count > 3 ? from[3] : 0));
}

// A code in the low bits of 2^23 needs no conversion, which is slow on GPUs.
INLINE float4 decode(uint codes, term of) {
  const float4 values = as_float4(convert_uint4(as_uchar4(codes)) | as_uint(0x1p23f)) - 0x1p23f;
  return values * of.scale + of.offset;
}
#else
typedef raw element;
typedef packed4 stored4;

INLINE packed4 load_stored(const int access, global const raw *from, index_t count) {
  return load4_as(access, from, count, 0);
}

INLINE float4 decode(packed4 words, term of) {
  return from_raw4(unpack4(words));
}
#endif

INLINE float4 add_terms(global const element *columns, index_t count, local const term *terms,
                        int begin, int end, int step, float4 sum, const int access) {
  for (int first = begin; first < end; first += SPARSE_BATCH * step) {
    stored4 loaded[SPARSE_BATCH];
    UNROLL for (int i = 0; i < SPARSE_BATCH; i++) {
      const index_t row = first + i * step < end ? terms[first + i * step].row : -1;
      loaded[i] = load_stored(access, columns + row, row < 0 ? 0 : count);
    }
    UNROLL for (int i = 0; i < SPARSE_BATCH; i++) {
      const term each = terms[min(first + i * step, end - 1)];
      const float4 more = rounded(sum + rounded(each.weight * decode(loaded[i], each)));
      sum = first + i * step < end ? more : sum;
    }
  }
  return sum;
}

typedef struct {
  long table, indices, lengths, weights, scales, offsets, blocks, y, fault;
} sparse_sum_places;

kernel void sparse_sum(sparse_params p, sparse_sum_places places, BUFFERS) {
  local long totals[256];
  local int lengths[SPARSE_TEAMS];
  local term terms[STAGED];
  local float4 sums[256];
  const term_sources from = {POINTER(uchar, table),   POINTER(uchar, scales),
                             POINTER(uchar, offsets), POINTER(long, indices),
                             POINTER(raw, weights),   POINTER(fault_record, fault)};
  const int item = get_local_id(0), size = get_local_size(0), slots = p.slots.value;
  index_t team = item, first_bag = get_group_id(0);
  const int lane = split_off(&team, p.lanes), slot = split_off(&team, p.slots);
  const index_t column = (split_off(&first_bag, p.bands) * (index_t)p.lanes.value + lane) * 4;
  first_bag *= p.teams;
  const int teams = min((index_t)p.teams, (index_t)p.bags - first_bag);
  const index_t count = team < teams ? (index_t)p.dim - column : 0;

  const int length = item < teams ? POINTER(int, lengths)[first_bag + item] : 0;
  long before = 0;
  for (index_t i = item; i < first_bag / SPARSE_BLOCK; i += size)
    before += POINTER(long, blocks)[i];
  before += add_share(POINTER(int, lengths), first_bag / SPARSE_BLOCK * SPARSE_BLOCK, first_bag);
  if (item < teams) lengths[item] = length;
  if (length < 0) record_fault(from.fault, FAULT_LENGTH, first_bag + item, length);
  const long start = add_shares(before, totals);
  long end = start, own_start = start, own_end = start;
#pragma unroll 4
  for (int i = 0; i < teams; i++) {
    if (i == team) own_start = end;
    end += lengths[i];
    if (i == team && count > 0) own_end = end;
  }
  if (item == 0 && first_bag + teams == p.bags && end != p.count)
    record_fault(from.fault, FAULT_TOTAL, p.bags - 1, end);

  global const element *columns = POINTER(element, table) + column;
  const bool has_quads =
      ((index_t)p.dim | (index_t)p.pitch) % 4 == 0 && is_aligned(from.table, 4 * sizeof(element));
  float4 sum = 0;
  end = min(end, p.count);
  for (long first = max(start, 0L); first < end; first += STAGED) {
    const int staged = min(end - first, (long)STAGED);
    for (int i = item; i < staged; i += size) terms[i] = load_term(&p, &from, first + i);
    barrier(CLK_LOCAL_MEM_FENCE);
    const int begin = clamp(own_start - first, 0L, (long)staged) + slot;
    const int stop = clamp(own_end - first, 0L, (long)staged);
    sum = has_quads ? add_terms(columns, count, terms, begin, stop, slots, sum, AS_QUADS)
                    : add_terms(columns, count, terms, begin, stop, slots, sum, AS_ELEMENTS);
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  sums[item] = sum;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (slot > 0 || count <= 0) return;
  for (int i = 1; i < slots; i++) sum += sums[item + i * (int)p.lanes.value];
  store4(POINTER(raw, y) + (first_bag + team) * (index_t)p.dim + column, count, to_raw4(sum));
}
