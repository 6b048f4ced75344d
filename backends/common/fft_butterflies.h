// Forward transforms of a few values in registers, in the C that OpenCL C shares. Each radix must
// be a constant, so that the loops unroll and the roots become numbers.
//
// The including file gives INLINE, UNROLL, and:
//   cx                        one or more complex values as re, im pairs, with +, - and a real *
//   cx_pair(a, b)             a in each real part, and b in each imaginary part
//   cx_swap(v)                the two parts exchanged
//   cx_multiply_add(a, b, c)  a * b + c, part by part
//   ROOT_COS(k, radix), ROOT_SIN(k, radix)  of 2πk / radix
//   MAX_RADIX
#ifndef TENON_COMMON_FFT_BUTTERFLIES_H
#define TENON_COMMON_FFT_BUTTERFLIES_H

// The radices that `butterfly` takes are 1, the primes, 4, and products of two of those.
#define FIRST_FACTOR(r) \
  ((r) % 4 == 0 ? 4 : (r) % 2 == 0 ? 2 : (r) % 3 == 0 ? 3 : (r) % 5 == 0 ? 5 : (r))

INLINE void butterfly_4(cx *v) {
  const cx even = v[0] + v[2];
  const cx odd = v[1] + v[3];
  const cx near = v[0] - v[2];
  const cx far = cx_swap(v[1] - v[3]);
  v[0] = even + odd;
  v[1] = cx_multiply_add(far, cx_pair(1, -1), near);
  v[2] = even - odd;
  v[3] = cx_multiply_add(far, cx_pair(-1, 1), near);
}

INLINE cx cosine_of(const int k, const int radix) {
  return cx_pair(ROOT_COS(k % radix, radix), ROOT_COS(k % radix, radix));
}

// Turns swapped parts into the product with -i times the sine.
INLINE cx sine_of(const int k, const int radix) {
  return cx_pair(ROOT_SIN(k % radix, radix), -ROOT_SIN(k % radix, radix));
}

// Values at opposite positions share their cosines and sines, and so do opposite bins. The sums of
// all bins advance together, so that none waits for its own last step.
INLINE void butterfly_odd(const int radix, cx *v) {
  const int middle = radix / 2;
  cx differences[MAX_RADIX / 2 + 1];
  cx even[MAX_RADIX / 2 + 1];
  cx odd[MAX_RADIX / 2 + 1];
  UNROLL for (int k = 1; k <= middle; k++) even[k] = v[0];
  UNROLL for (int j = 1; j <= middle; j++) {
    const cx sum = v[j] + v[radix - j];
    differences[j] = cx_swap(v[j] - v[radix - j]);
    v[0] += sum;
    UNROLL for (int k = 1; k <= middle; k++) even[k] =
        cx_multiply_add(sum, cosine_of(j * k, radix), even[k]);
  }
  if (radix == 3) {
    v[1] = cx_multiply_add(differences[1], sine_of(1, radix), even[1]);
    v[2] = cx_multiply_add(differences[1], sine_of(2, radix), even[1]);
    return;
  }
  UNROLL for (int k = 1; k <= middle; k++) odd[k] = differences[1] * sine_of(k, radix);
  UNROLL for (int j = 2; j <= middle; j++) {
    UNROLL for (int k = 1; k <= middle; k++) odd[k] =
        cx_multiply_add(differences[j], sine_of(j * k, radix), odd[k]);
  }
  UNROLL for (int k = 1; k <= middle; k++) {
    v[k] = even[k] + odd[k];
    v[radix - k] = even[k] - odd[k];
  }
}

INLINE void butterfly_simple(const int radix, cx *v) {
  if (radix == 2) {
    const cx difference = v[0] - v[1];
    v[0] += v[1];
    v[1] = difference;
  } else if (radix == 4) {
    butterfly_4(v);
  } else {
    butterfly_odd(radix, v);
  }
}

// v * exp(-2πi k / radix)
INLINE cx rotated(cx v, const int k, const int radix) {
  if (k == 0) return v;
  if (4 * k == radix) return cx_swap(v) * cx_pair(1, -1);
  return cx_multiply_add(cx_swap(v), sine_of(k, radix), v * cosine_of(k, radix));
}

// Two coprime factors need no rotations between them, by Good's mapping of the positions.
INLINE void butterfly(const int radix, cx *v) {
  const int rows = FIRST_FACTOR(radix);
  const int columns = radix / rows;
  if (columns == 1) {
    butterfly_simple(radix, v);
    return;
  }
  const bool is_coprime = rows % columns != 0;
  cx grid[MAX_RADIX];
  UNROLL for (int column = 0; column < columns; column++) {
    cx line[5];
    UNROLL for (int row = 0; row < rows; row++) line[row] =
        v[(row * columns + column * (is_coprime ? rows : 1)) % radix];
    butterfly_simple(rows, line);
    UNROLL for (int row = 0; row < rows; row++) grid[row * columns + column] =
        rotated(line[row], is_coprime ? 0 : row * column, radix);
  }
  UNROLL for (int start = 0; start < radix; start += columns)
      butterfly_simple(columns, grid + start);
  UNROLL for (int k = 0; k < radix; k++) v[k] =
      grid[k % rows * columns + (is_coprime ? k % columns : k / rows)];
}

#endif
