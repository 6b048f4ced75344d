// The part of a transform's pass that one work-group takes. kernels/fft.cl is built for it.
#ifndef TENON_OPENCL_FFT_TILE_H
#define TENON_OPENCL_FFT_TILE_H

#include "common/fft_plan.h"
#include "launch.h"

enum { TILE_MAX_STAGES = FFT_MOST_STAGES, TILE_MAX_DIGITS = TILE_MAX_STAGES + FFT_DIMS };

typedef struct tile_limits {
  int64_t value_bytes;  // of a complex value
  int64_t local_bytes;
  int64_t group_size;
  int64_t compute_units;
  bool meets;     // two passes share a launch
  bool is_fixed;  // a program is built for its parameters
} tile_limits;

// What is left to a model of the device.
typedef struct tile_choice {
  int64_t tiles;    // that are wanted, if the pass is large enough
  int32_t radix;    // the largest, but for primes
  bool is_sparing;  // a work-item for each of the largest butterflies, and not of the smallest
} tile_choice;

typedef struct tile_dim {
  int32_t source;  // the pass's dimension; later ones that continue it are merged in
  bool is_axis;
  int64_t length;
  int64_t extent;  // in the tile
} tile_dim;

typedef struct tile_digit {
  int32_t radix;
  int32_t dim;
  int32_t in_weight, out_weight;  // in its coordinate, before and after the transform
  int32_t pitch;                  // in local memory
} tile_digit;

typedef struct fft_tile {
  tile_dim dims[FFT_DIMS];  // those in the tile first
  int32_t dim_count;
  tile_digit digits[TILE_MAX_DIGITS + 1];  // the fastest in the input first, then one of radix 1
  int32_t digit_count;
  int32_t store_order[TILE_MAX_DIGITS];  // the digits, the fastest in the output first
  int32_t stages[TILE_MAX_STAGES];       // the digit of each
  int32_t stage_count;
  int64_t size;
  int64_t slots;      // of local memory, with padding
  int64_t run_bytes;  // that lie side by side in global memory, on the worse side
  int64_t groups, group_size;
  int64_t most_items;  // that a work-group has registers for
} fft_tile;

// The values that a tile may have, with room left for its padding.
int64_t tile_room(const tile_limits *limits);

// The transformed dimensions of the pass must fit that room.
void tile_choose(const fft_pass *pass, const tile_limits *limits, tile_choice choice,
                 fft_tile *out_tile);

// Pads the digits' pitches to keep work-items off each other's banks.
void tile_pad(const tile_limits *limits, fft_tile *tile);

#endif
