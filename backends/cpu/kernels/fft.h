// What the FFT's driver and kernels share. A vector holds one position of several lines, so no
// butterfly shuffles across lanes; such a set of lines is a tile. Distances are in bytes.
#ifndef TENON_CPU_KERNELS_FFT_H
#define TENON_CPU_KERNELS_FFT_H

#include "common/fft_plan.h"
#include "kernels/declare.h"

enum { FFT_MAX_TILES = 32, FFT_MAX_LANES = 8 };

// Stages have two more butterflies than the shared ones. The others are of a long row's first
// stage.
enum { FFT_LARGEST_RADIX = 32 };
#define FFT_CPU_RADICES(RADIX) FFT_RADICES(RADIX) RADIX(27) RADIX(32)
#define FFT_ROW_RADICES(RADIX) FFT_SMALL_RADICES(RADIX) RADIX(32)

// The longest line that stays in registers when its input is planar.
enum { FFT_LARGEST_PLANAR_LINE = 8 };

// Whether the table has each twiddle of a stage as two whole vectors.
#define FFT_SPREADS_TWIDDLES(vector_bytes) ((vector_bytes) < 64)

// How a line of reals becomes a complex one.
typedef enum fft_packing {
  FFT_UNPACKED,  // it is complex already
  FFT_FOLDED,    // its odd positions are the imaginary parts, and the length is halved
  FFT_PAIRED,    // the next line is the imaginary parts
} fft_packing;

// A row is a line whose positions lie side by side.
typedef enum fft_method {
  FFT_TILES,       // any lines, in stages through two buffers
  FFT_SHORT_ROWS,  // rows of one radix, or with two lanes other lines too, kept in registers
  FFT_LONG_ROWS,   // rows that are taken as matrices, whose columns make the tiles
} fft_method;

// How the lines of a pass lie on one side.
typedef struct fft_port {
  bool is_interleaved;  // each imaginary part follows its real part
  bool has_rows;
  bool has_columns;    // the lines of a run lie side by side
  bool is_direct;      // the stages work on the runs, or the long rows, where they are
  bool is_prefetched;  // where it has rows of several stages, or planar columns
  int64_t count;       // the positions of a line
  int64_t stride;      // from one to the next
  int64_t im_offset;   // from the address that the imaginary parts are counted from
} fft_port;

// A pass along one axis.
typedef struct fft_lines {
  fft_port ports[FFT_SIDES];
  fft_method method;
  fft_packing packing;
  int64_t n;
  int32_t row_radix;    // of long rows: the first stage, after which the lines are n / that long
  fft_radices radices;  // of the stages on tiles
  int32_t together;     // the tiles, or the long rows, that share each stage
  int64_t buffer_vectors;
  bool is_inverse, has_factors;
  double scale, bias;
  int64_t twiddles[FFT_MAX_STAGES], row_twiddles, fold_twiddles;  // in the table, in reals
} fft_lines;

// Some lines, as offsets on each side. The last is repeated where one is lacking to fill a tile or
// a pair: it is merely written more than once.
typedef struct fft_chunk {
  int64_t runs;                // the first tiles, whose lines follow each other
  int64_t *starts[FFT_SIDES];  // of each of those
  int64_t overlap_period;      // if not 0, every so many runs, one overlaps the one before it
  int64_t count;
  int64_t *lines[FFT_SIDES];
} fft_chunk;

// The memory of one chunk.
typedef struct fft_memory {
  char *parts[FFT_SIDES][2];  // what each side's real and imaginary parts are counted from
  const void *table;
  char *buffers;  // two
} fft_memory;

typedef void fft_f32_function(const fft_lines *pass, const fft_memory *memory,
                              const fft_chunk *chunk);
typedef fft_f32_function fft_f64_function;

// Part of one contiguous line of a pass that transforms nothing. It folds the bins from `begin` to
// before `end` with their partners, or copies those positions with their factors. There are at
// least FFT_MAX_LANES.
typedef void fft_piece_f32_function(const fft_lines *pass, const fft_memory *memory, int64_t begin,
                                    int64_t end);
typedef fft_piece_f32_function fft_piece_f64_function;

#define FFT_KERNELS(KERNEL) \
  KERNEL(fft_piece_f32)     \
  KERNEL(fft_piece_f64)     \
  KERNEL(fft_f32)           \
  KERNEL(fft_f64)
DECLARE_KERNELS(FFT_KERNELS)

#endif
