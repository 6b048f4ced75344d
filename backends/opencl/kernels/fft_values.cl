// What fft_butterflies.h needs.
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

#define CONSTANT constant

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
