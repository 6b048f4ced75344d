// Butterflies that load each value just before they need it, and store each result as soon as they
// have it. Compilers keep to that order, so few values are spilled.
#ifndef TENON_CPU_KERNELS_FFT_BUTTERFLY_H
#define TENON_CPU_KERNELS_FFT_BUTTERFLY_H

#include "kernels/fft_moves.h"

#define CONSTANT static const
#include "common/fft_butterflies.h"

static_assert(MAX_RADIX == FFT_MAX_RADIX, "every radix has a butterfly");

// Hides a value from the compiler, which would keep every multiple of a step on the stack.
#define HIDE(value) __asm__("" : "+r"(value))

// Where a butterfly's inputs or results are: in registers, or in memory, `step` apart. They go in
// groups, whose values are `span` apart, and so need one pointer and few offsets.
typedef struct operands {
  bool is_in_memory;
  cx *registers;
  char *first;                     // the first value
  char *group;                     // where the next group starts
  int64_t turn, step, one, three;  // the last two are multiples of the span
  const real *twiddles;            // for the results after the first, or nullptr
} operands;

INLINE operands in_registers(cx *v) {
  return (operands){false, v};
}

// An inverse butterfly is a forward one with the values after the first in reverse order, on either
// side.
INLINE operands in_memory(const int radix, bool is_input, bool is_reversed, int64_t step) {
  const int rows = FIRST_FACTOR(radix);
  const int span = rows == radix ? 1 : is_input ? radix / rows : rows;
  operands made = {true, .turn = is_reversed ? radix * step : 0,
                   .step = is_reversed ? -step : step};
  made.one = span * made.step;
  made.three = 3 * made.one;
  HIDE(made.one);
  HIDE(made.three);
  return made;
}

INLINE operands starting_at(operands where, char *first) {
  HIDE(first);
  where.first = first;
  where.group = first + where.turn;
  HIDE(where.group);
  return where;
}

// Loads or stores v[rest], v[rest + span] and so on. Groups must come in order.
INLINE void move_group(bool loads, operands *where, const int radix, const int rest, const int span,
                       cx *v) {
  char *near = where->group;
  UNROLL for (int p = rest, i = 0; p < radix; p += span, i++) {
    if (i == 5) {
      near += 4 * where->one;
      HIDE(near);
      i = 1;
    }
    char *address = p == 0 ? where->first : near + (i == 3 ? where->three : i * where->one);
    if (loads) v[p] = where->is_in_memory ? cx_load(address) : where->registers[p];
    // A large prime has more values than there are registers.
    if (loads && (span > 1 || radix <= 13)) v[p] = cx_in_register(v[p]);
    if (!loads && where->is_in_memory) cx_store(address, v[p]);
    if (!loads && !where->is_in_memory) where->registers[p] = v[p];
  }
  if (!where->is_in_memory) return;
  where->group += where->step;
  HIDE(where->group);
}

// The product with twiddle number `index`. Where there is no instruction that spreads a number as
// it multiplies, the table has whole vectors.
INLINE cx twiddled(cx v, const real *twiddles, int64_t index) {
  if (FFT_SPREADS_TWIDDLES(CX_BYTES))
    return cx_times_spread(v, (const cx *)(const void *)twiddles + 2 * index);
  return cx_times_one(v, twiddles + 2 * index);
}

enum { TWIDDLE_REALS = FFT_SPREADS_TWIDDLES(CX_BYTES) ? 2 * CX_REALS : 2 };

INLINE void give_group(operands *to, const int radix, const int rest, const int span, cx *v) {
  if (to->twiddles != nullptr) {
    UNROLL for (int q = rest == 0 ? span : rest; q < radix; q += span) v[q] =
        twiddled(v[q], to->twiddles, q - 1);
  }
  move_group(false, to, radix, rest, span, v);
}

// `rotated`, for the two larger radices too.
INLINE cx turned(cx v, const int k, const int radix) {
  static const real more_roots[2][FFT_LARGEST_RADIX / 2][2] = {
      {ROOT(0.9730448705798238, 0.23061587074244017), ROOT(0.8936326403234123, 0.44879918020046217),
       ROOT(0.766044443118978, 0.6427876096865394), ROOT(0.5971585917027862, 0.8021231927550437),
       ROOT(0.39607976603915684, 0.918216106880274), ROOT(0.17364817766693036, 0.984807753012208),
       ROOT(-0.05814482891047583, 0.9983081582712682),
       ROOT(-0.28680323271109026, 0.9579895123154889), ROOT(-0.5, 0.8660254037844386),
       ROOT(-0.6862416378687336, 0.7273736415730487), ROOT(-0.8354878114129364, 0.549508978070806),
       ROOT(-0.9396926207859084, 0.3420201433256687),
       ROOT(-0.993238357741943, 0.11609291412523023)},
      {ROOT(0.9807852804032304, 0.19509032201612828), ROOT(0.9238795325112867, 0.3826834323650898),
       ROOT(0.8314696123025452, 0.5555702330196022), ROOT(0.7071067811865476, 0.7071067811865476),
       ROOT(0.5555702330196022, 0.8314696123025452), ROOT(0.3826834323650898, 0.9238795325112867),
       ROOT(0.19509032201612828, 0.9807852804032304), ROOT(0.0, 1.0),
       ROOT(-0.19509032201612828, 0.9807852804032304),
       ROOT(-0.3826834323650898, 0.9238795325112867), ROOT(-0.5555702330196022, 0.8314696123025452),
       ROOT(-0.7071067811865476, 0.7071067811865476), ROOT(-0.8314696123025452, 0.5555702330196022),
       ROOT(-0.9238795325112867, 0.3826834323650898),
       ROOT(-0.9807852804032304, 0.19509032201612828), ROOT(-1.0, 0.0)}};
  if (k == 0 || 4 * k == radix || (radix != 27 && radix != 32)) return rotated(v, k, radix);
  const bool is_mirrored = 2 * k > radix;
  const real *root = more_roots[radix == 32][(is_mirrored ? radix - k : k) - 1];
  const real sine = is_mirrored ? -root[1] : root[1];
  return cx_multiply_add(cx_swap(v), cx_pair(sine, -sine), v * root[0]);
}

// Radix 5 takes out the larger sine, which saves two products and shortens the chain of steps.
INLINE void butterfly_part(const int radix, cx *v) {
  if (radix != 5) {
    butterfly(radix, v);
    return;
  }
  const real ratio = (real)0.6180339887498949;  // of the sines
  const cx sums[] = {v[1] + v[4], v[2] + v[3]};
  const cx differences[] = {v[1] - v[4], v[2] - v[3]};
  const cx odd[] = {
      cx_swap(cx_multiply_add(differences[1], cx_pair(ratio, ratio), differences[0])),
      cx_swap(cx_multiply_add(differences[0], cx_pair(ratio, ratio), -differences[1]))};
  UNROLL for (int k = 1; k <= 2; k++) {
    const cx even = cx_multiply_add(sums[1], cosine_of(2 * k, 5),
                                    cx_multiply_add(sums[0], cosine_of(k, 5), v[0]));
    v[k] = cx_multiply_add(odd[k - 1], sine_of(1, 5), even);
    v[5 - k] = cx_multiply_add(-odd[k - 1], sine_of(1, 5), even);
  }
  v[0] += sums[0] + sums[1];
}

// Has the steps of `butterfly`. All inputs are loaded before the first result is stored.
INLINE void butterfly_between(const int radix, operands from, operands to) {
  const int rows = FIRST_FACTOR(radix);
  const int columns = radix / rows;
  cx v[FFT_LARGEST_RADIX];
  if (columns == 1) {
    move_group(true, &from, radix, 0, 1, v);
    butterfly_part(radix, v);
    give_group(&to, radix, 0, 1, v);
    return;
  }
  const bool is_coprime = columns % rows != 0 && rows % columns != 0;
  cx grid[FFT_LARGEST_RADIX];
  UNROLL for (int rest = 0; rest < columns; rest++) {
    int column = rest;
    UNROLL for (int i = 0; i < columns; i++) column =
        is_coprime && i * rows % columns == rest ? i : column;
    move_group(true, &from, radix, rest, columns, v);
    cx line[5];
    UNROLL for (int row = 0; row < rows; row++) line[row] =
        v[(row * columns + column * (is_coprime ? rows : 1)) % radix];
    butterfly_part(rows, line);
    UNROLL for (int row = 0; row < rows; row++) grid[row * columns + column] =
        turned(line[row], is_coprime ? 0 : row * column, radix);
  }
  UNROLL for (int row = 0; row < rows; row++) {
    cx *line = grid + (int64_t)row * columns;
    butterfly_part(columns, line);
    UNROLL for (int k = row; k < radix; k += rows) v[k] = line[is_coprime ? k % columns : k / rows];
    give_group(&to, radix, row, rows, v);
  }
}

#endif
