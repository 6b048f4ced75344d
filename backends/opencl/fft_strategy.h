// Which axes of a transform share a pass, and how the passes are tiled.
#ifndef TENON_OPENCL_FFT_STRATEGY_H
#define TENON_OPENCL_FFT_STRATEGY_H

#include "fft_tile.h"

typedef struct fft_schedule {
  fft_strategy strategy;
  tile_choice choice;
  double time;  // in microseconds; infinite if the limits allow nothing
} fft_schedule;

// What a model of the device finds fastest.
fft_schedule fft_choose_schedule(const tenon_fft_attrs *attrs, const tile_limits *limits);

#endif
