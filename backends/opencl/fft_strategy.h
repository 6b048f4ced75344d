// Which axes of a transform share a launch.
#ifndef TENON_OPENCL_FFT_STRATEGY_H
#define TENON_OPENCL_FFT_STRATEGY_H

#include "fft_tile.h"

// The grouping that a model of the device finds fastest. Sets `*out_cost` to its microseconds.
fft_strategy fft_choose_strategy(const tenon_fft_attrs *attrs, const tile_limits *limits,
                                 double *out_cost);

#endif
