// The packed B of the microkernel that has rows of A in its lanes.
//
// Without VNNI, AVX2's quickest 8-bit product adds u8·i8 in pairs, which saturate at 16 bits. Two
// weights of opposite signs never do that, and a·b = 255·b + (255 - a)·(-b) gives any pair opposite
// signs. So the kernel keeps four copies of each word of A, with the second byte of neither pair,
// either or both inverted, and each word of B names the copy that is safe for it.
//
// The words of a column, through all taps, are cut into slices. A column is an i32 that is added to
// its sums, and then a record for each slice. Within that the order is free, so terms that cannot
// leave 16 bits even together are coupled, and share the instruction that widens them.
#ifndef TENON_CPU_KERNELS_GEMM_TERMS_H
#define TENON_CPU_KERNELS_GEMM_TERMS_H

#include "kernels/gemm.h"

enum { TERM_ROWS = 64, TERM_SLICE_WORDS = 24, TERM_COPIES = 4 };

typedef struct gemm_term {
  int8_t weights[4];
  // The bytes before its copy. Those are [word of the slice][inverted pairs, as two bits][row].
  uint16_t offset;
} gemm_term;

typedef struct term_record {
  uint8_t coupled, count;  // of the terms, of which the couples come first
  gemm_term terms[];
} term_record;

static inline int64_t term_column_bytes(int64_t words, int64_t record_bytes) {
  return 4 + tenon_ceil_div(tenon_max(words, 1), TERM_SLICE_WORDS) * record_bytes;
}

// For gemm_block.room: the copies of a slice, and the sums.
static inline int64_t term_room_bytes(int64_t columns) {
  return INT64_C(4) * TERM_ROWS *
         ((int64_t)TERM_SLICE_WORDS * TERM_COPIES + tenon_round_up(columns, 8));
}

#endif
