// For plain loops that are worth wider vectors than the build may assume.
#ifndef TENON_VECTORIZED_H
#define TENON_VECTORIZED_H

// Compiles a static function once more for AVX2, and picks one form when the program is loaded.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define TENON_VECTORIZED __attribute__((target_clones("avx2", "default")))
#else
#define TENON_VECTORIZED
#endif

// For what such a function calls: each form gets its own copy, with constant arguments folded.
#define TENON_INLINED inline __attribute__((always_inline))

#endif
