#include "common/fft_table.h"

#include <stdlib.h>

// The angle is brought within an eighth of a turn of an axis in integers, which loses nothing.
fft_root fft_root_of_unity(int64_t k, int64_t n) {
  k = (k % n + n) % n;
  const int64_t quarters = (8 * k + n) / (2 * n);
  const double angle = (double)(M_PI_2l * (long double)(4 * k - quarters * n) / (long double)n);
  fft_root root = {cos(angle), -sin(angle)};
  for (int64_t i = 0; i < quarters; i++) root = (fft_root){root.im, -root.re};
  return root;
}

bool fft_make_room(fft_table *table, int64_t count) {
  if (table->has_failed) return false;
  const int64_t bytes = (table->reals + 2 * count + 1) * tenon_dtype_size(table->dtype);
  void *values = realloc(table->values, bytes);
  table->has_failed = values == nullptr;
  if (values != nullptr) table->values = values;
  return values != nullptr;
}

void fft_append(fft_table *table, fft_root value) {
  for (int32_t i = 0; i < 2; i++, table->reals++) {
    const double part = i == 0 ? value.re : value.im;
    if (table->dtype == TENON_F64) ((double *)table->values)[table->reals] = part;
    if (table->dtype == TENON_F32) ((float *)table->values)[table->reals] = (float)part;
  }
}

int64_t fft_add_twiddles(fft_table *table, fft_twiddles wanted) {
  const int64_t start = table->reals;
  if (!fft_make_room(table, wanted.rows * wanted.columns)) return start;
  for (int64_t i = 0; i < wanted.rows; i++) {
    const int64_t row =
        (wanted.first_row + i * (1 + wanted.row_gap)) * (wanted.is_inverse ? -1 : 1);
    for (int64_t j = 0; j < wanted.columns; j++)
      fft_append(table, fft_root_of_unity(row * (wanted.first_column + j), wanted.n));
  }
  return start;
}

// Transforms every step-th value of `from`. `roots` are those of the length n * step, which is a
// convolution's.
static void spectrum(const fft_root *from, int64_t step, int64_t n, const fft_root *roots,
                     fft_root *to) {
  if (n == 1) {
    *to = *from;
    return;
  }
  const int64_t radix = n % 2 == 0 ? 2 : (n % 3 == 0 ? 3 : 5);
  const int64_t part = n / radix;
  for (int64_t p = 0; p < radix; p++)
    spectrum(from + p * step, step * radix, part, roots, to + p * part);
  for (int64_t k = 0; k < part; k++) {
    fft_root parts[5];
    for (int64_t p = 0; p < radix; p++) parts[p] = to[p * part + k];
    for (int64_t bin = k; bin < n; bin += part) {
      to[bin] = parts[0];
      for (int64_t p = 1; p < radix; p++) {
        const fft_root w = roots[p * bin % n * step];
        to[bin].re += parts[p].re * w.re - parts[p].im * w.im;
        to[bin].im += parts[p].re * w.im + parts[p].im * w.re;
      }
    }
  }
}

int64_t fft_add_chirp(fft_table *table, int64_t n, int64_t length, bool is_inverse) {
  const int64_t start = table->reals;
  fft_root *filter = calloc(3 * length, sizeof *filter);
  table->has_failed |= filter == nullptr;
  if (filter != nullptr && fft_make_room(table, n + length)) {
    for (int64_t k = 0, square = 0; k < n; square = (square + 2 * k++ + 1) % (2 * n)) {
      const fft_root chirp = fft_root_of_unity(is_inverse ? -square : square, 2 * n);
      fft_append(table, chirp);
      filter[k] = filter[(length - k) % length] = (fft_root){chirp.re, -chirp.im};
    }
    fft_root *roots = filter + length;
    fft_root *bins = roots + length;
    for (int64_t k = 0; k < length; k++) roots[k] = fft_root_of_unity(k, length);
    spectrum(filter, 1, length, roots, bins);
    for (int64_t k = 0; k < length; k++)
      fft_append(table, (fft_root){bins[k].re / (double)length, bins[k].im / (double)length});
  }
  free(filter);
  return start;
}
