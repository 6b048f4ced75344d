#define REAL_BYTES 8
#define FFT_KERNEL FOR_ISA(fft_f64)
#define FFT_PIECE_KERNEL FOR_ISA(fft_piece_f64)
#include "kernels/fft_lines.h"
