// What fft_butterflies.h needs. The host gives ROOTS: the cosine and sine of each power of each
// radix's root, which start at the radix's triangular number.
#if DTYPE == F64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double real;
typedef double2 cx;
#define REAL_FROM_BITS(bits) as_double(bits)
#else
typedef float real;
typedef float2 cx;
#define REAL_FROM_BITS(bits) as_float((int)(bits))
#endif

constant real roots[] = {ROOTS};
#define ROOT_COS(k, radix) roots[(radix) * ((radix)-1) + 2 * (k)]
#define ROOT_SIN(k, radix) roots[(radix) * ((radix)-1) + 2 * (k) + 1]

INLINE cx cx_pair(real a, real b) {
  return (cx)(a, b);
}

INLINE cx cx_swap(cx v) {
  return v.yx;
}

INLINE cx cx_multiply_add(cx a, cx b, cx c) {
  return (cx)(a.x * b.x + c.x, a.y * b.y + c.y);
}

INLINE cx cx_times(cx a, cx b) {
  return (cx)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}
