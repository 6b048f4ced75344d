#define REAL_BYTES 4
#define FFT_KERNEL FOR_ISA(fft_f32)
#define FFT_PIECE_KERNEL FOR_ISA(fft_piece_f32)
#include "kernels/fft_lines.h"
