// What the FFT's driver and kernels share. A vector holds one position of several lines, so no
// butterfly shuffles across lanes; such a set of lines is a tile. Distances are in bytes.
#ifndef TENON_CPU_KERNELS_FFT_H
#define TENON_CPU_KERNELS_FFT_H

#include "common/fft_plan.h"

enum { FFT_MAX_TILES = 16, FFT_MAX_LANES = 2 * 8 * FFT_MAX_TILES };

// How a line of reals becomes a complex one.
typedef enum fft_packing {
  FFT_UNPACKED,  // it is complex already
  FFT_FOLDED,    // its odd positions are the imaginary parts, and the length is halved
  FFT_PAIRED,    // the next line is the imaginary parts
} fft_packing;

// Where the lines of a pass lie on one side.
typedef struct fft_port {
  bool is_interleaved;  // each imaginary part follows its real part
  bool has_columns;     // lines that follow each other lie side by side
  bool is_direct;       // and the stages work on them where they are
  int32_t lines;        // for each lane: 2 if the pass is paired, else 1
  int64_t count;        // the positions of a line
  int64_t stride;       // from one to the next
  int64_t im_offset;    // from the address that the imaginary parts are counted from
  int64_t line_strides[FFT_DIMS];
} fft_port;

// A pass along one axis.
typedef struct fft_lines {
  fft_port ports[FFT_SIDES];
  int32_t dims;  // that number the lines, the fastest first
  int64_t shape[FFT_DIMS];
  int64_t n;
  fft_radices radices;
  fft_packing packing;
  int32_t tiles;  // that are transformed together
  bool is_inverse, has_factors, prefetches;
  double scale, bias;
  int64_t twiddles[FFT_MAX_STAGES], fold_twiddles;  // in the table, in reals
} fft_lines;

// The memory of one run.
typedef struct fft_memory {
  char *parts[FFT_SIDES][2];  // what each side's real and imaginary parts are counted from
  const void *table;
  char *buffers;  // two, each of n + 1 positions of the tiles
} fft_memory;

// Transforms the lines from `begin` to before `end`.
typedef void fft_f32_function(const fft_lines *pass, const fft_memory *memory, int64_t begin,
                              int64_t end);
typedef fft_f32_function fft_f64_function;

#endif
