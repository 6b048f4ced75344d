// sparse_lengths_sum. A work-group has one bag and up to `lanes` times four columns, and its slots
// of `lanes` work-items share out the bag's indices. DTYPE is that of the weights; CODES says that
// the table has 8-bit rows, and IN_F16 that sums are formed in f16.

#if IN_F16
#pragma OPENCL FP_CONTRACT OFF
#endif
#define BATCH 4

// The sum of some lengths, for every work-item of the group, plus that of all their `extra`.
INLINE long add_lengths(global const int *lengths, index_t begin, index_t end, long extra,
                        local long *shared) {
  const int item = get_local_id(0), size = get_local_size(0);
  for (index_t i = begin + item; i < end; i += size) extra += lengths[i];
  shared[item] = extra;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int width = size; width > 1; width = (width + 15) / 16) {
    const int next = (width + 15) / 16;
    for (int i = item + next; item < next && i < width; i += next) shared[item] += shared[i];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  return shared[0];
}

// Only for many bags: a bag's start is then the sum of the blocks before it and of the rest.
kernel void sum_blocks(sparse_params p, OPERAND(lengths), OPERAND(blocks)) {
  local long shared[256];
  const index_t begin = get_group_id(0) * SPARSE_BLOCK;
  const long total = add_lengths(POINTER(int, lengths), begin, begin + SPARSE_BLOCK, 0, shared);
  if (get_local_id(0) == 0) POINTER(long, blocks)[get_group_id(0)] = total;
}

INLINE float load_unaligned(global const uchar *from) {
  if (is_aligned(from, sizeof(raw))) return from_bits(DTYPE, *(global const raw *)from);
  uint bits = 0;
  UNROLL for (int i = 0; i < sizeof(raw); i++) bits |= (uint)from[i] << 8 * i;
  return from_bits(DTYPE, bits);
}

INLINE float4 load_row(const sparse_params *p, global const uchar *table,
                       global const uchar *scales, global const uchar *offsets, index_t row,
                       index_t column) {
  global const uchar *stored = table + row * p->row_bytes;
  const index_t count = (index_t)p->dim - column;
  if (!CODES) return from_raw4(load4((global const raw *)stored + column, count, 0));
  global const uchar *from = stored + column;
  const uchar4 codes = count >= 4 && is_aligned(from, 4)
                           ? *(global const uchar4 *)from
                           : (uchar4)(from[0], from[count > 1 ? 1 : 0], from[count > 2 ? 2 : 0],
                                      from[count > 3 ? 3 : 0]);
  const float scale = load_unaligned(p->is_fused ? stored + p->dim : scales + row * sizeof(raw));
  const float offset =
      load_unaligned(p->is_fused ? stored + p->dim + sizeof(raw) : offsets + row * sizeof(raw));
  return convert_float4(codes) * scale + offset;
}

INLINE float4 rounded(float4 x) {
  return IN_F16 ? from_raw4(to_raw4(x)) : x;
}

kernel void sparse_sum(sparse_params p, OPERAND(table), OPERAND(indices), OPERAND(lengths),
                       OPERAND(weights), OPERAND(scales), OPERAND(offsets), OPERAND(blocks),
                       OPERAND(y), OPERAND(fault)) {
  local long totals[256];
  local float4 terms[IN_F16 ? BATCH * 256 : 256];
  global fault_record *fault = POINTER(fault_record, fault);
  const int item = get_local_id(0), lanes = p.lanes, slots = get_local_size(0) / lanes,
            slot = item / lanes;
  const index_t bag = (index_t)get_group_id(0) / (index_t)p.bands;
  const index_t column =
      (((index_t)get_group_id(0) - bag * (index_t)p.bands) * lanes + item % lanes) * 4;
  const bool exists = column < (index_t)p.dim;

  const int length = POINTER(int, lengths)[bag];
  long before = 0;
  for (index_t i = item; i < bag / SPARSE_BLOCK; i += get_local_size(0))
    before += POINTER(long, blocks)[i];
  const long start =
      add_lengths(POINTER(int, lengths), bag / SPARSE_BLOCK * SPARSE_BLOCK, bag, before, totals);
  if (item == 0 && length < 0) record_fault(fault, FAULT_LENGTH, bag, length);
  if (item == 0 && bag == p.bags - 1 && start + length != p.count)
    record_fault(fault, FAULT_TOTAL, bag, start + length);
  const bool fits = start >= 0 && length >= 0 && start + length <= p.count;
  const index_t begin = fits ? start : 0, end = fits ? start + length : 0;

  float4 sum = 0;
  for (index_t first = begin; first < end; first += BATCH * slots) {
    long rows[BATCH];
    float weights[BATCH];
    float4 products[BATCH];
    UNROLL for (int i = 0; i < BATCH; i++) {
      const index_t at = min(first + i * slots + slot, end - 1);
      rows[i] = POINTER(long, indices)[at];
      weights[i] = from_bits(DTYPE, POINTER(raw, weights)[at]);
    }
    UNROLL for (int i = 0; i < BATCH; i++) {
      const bool is_due = exists && first + i * slots + slot < end,
                 is_valid = (ulong)rows[i] < (ulong)p.rows;
      products[i] = 0;
      if (is_due && !is_valid) record_fault(fault, FAULT_ROW, first + i * slots + slot, rows[i]);
      if (is_due && is_valid) {
        products[i] = load_row(&p, POINTER(uchar, table), POINTER(uchar, scales),
                               POINTER(uchar, offsets), rows[i], column);
      } else {
        weights[i] = 0;
      }
    }
#if IN_F16
    // The order is prescribed, so one slot adds all the terms.
    UNROLL for (int i = 0; i < BATCH; i++) terms[i * get_local_size(0) + item] =
        rounded(weights[i] * products[i]);
    barrier(CLK_LOCAL_MEM_FENCE);
    const int count = slot == 0 ? min((index_t)BATCH * slots, end - first) : 0;
    for (int i = 0; i < count; i++) sum = rounded(sum + terms[i * lanes + item]);
    barrier(CLK_LOCAL_MEM_FENCE);
#else
    UNROLL for (int i = 0; i < BATCH; i++) sum += weights[i] * products[i];
#endif
  }
#if !IN_F16
  terms[item] = sum;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int i = 1; slot == 0 && i < slots; i++) sum += terms[i * lanes + item];
#endif
  if (slot == 0 && exists)
    store4(POINTER(raw, y) + bag * (index_t)p.dim + column, (index_t)p.dim - column, to_raw4(sum));
}
