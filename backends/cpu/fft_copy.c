// The passes that transform nothing: they pad, cut, scale and fold the lines around a long axis.
#include <string.h>

#include "fft.h"

// The last piece of a line takes the rest of it too.
enum { PIECE_POSITIONS = 256 };

bool fft_copies_vectors(const fft_job *job) {
  const fft_pass *pass = &job->pass;
  return pass->folds || (pass->has_factors && pass->sides[FFT_FROM].form != FFT_REAL &&
                         pass->sides[FFT_TO].form != FFT_REAL && pass->real_length == 0 &&
                         job->lines.ports[FFT_FROM].has_rows && job->lines.ports[FFT_TO].has_rows);
}

// The dimension that lines run along: the nearest in the output, unless that is short.
static int32_t copy_axis(const fft_job *job) {
  const fft_pass *pass = &job->pass;
  const int64_t *strides = pass->sides[FFT_TO].strides;
  int32_t best = pass->along;
  for (int32_t dim = 0; dim < FFT_DIMS && !fft_copies_vectors(job); dim++) {
    if (pass->shape[dim] >= 8 && (pass->shape[best] < 8 || strides[dim] < strides[best]))
      best = dim;
  }
  return best;
}

// A fold goes along half of the bins.
static int64_t line_length(const fft_job *job, int32_t axis) {
  return job->pass.folds ? job->lines.n / 2 + 1 : job->pass.shape[axis];
}

static int64_t pieces_per_line(int64_t length) {
  return tenon_max(length / PIECE_POSITIONS, 1);
}

int64_t fft_piece_count(const fft_job *job) {
  const int32_t axis = copy_axis(job);
  return fft_elements(&job->pass) / job->pass.shape[axis] * pieces_per_line(line_length(job, axis));
}

#define INLINE static inline __attribute__((always_inline))

INLINE double get(bool is_wide, const char *from, int64_t at) {
  return is_wide ? ((const double *)from)[at] : ((const float *)from)[at];
}

INLINE void put(bool is_wide, char *to, int64_t at, double value) {
  if (is_wide) ((double *)to)[at] = value;
  if (!is_wide) ((float *)to)[at] = (float)value;
}

// Elements of one line, from the offsets `at` and the position `position` along the long axis on.
typedef struct piece {
  int64_t at[FFT_SIDES], steps[FFT_SIDES];
  int64_t position, advance, count;
} piece;

INLINE void copy_piece(bool is_wide, const fft_pass *pass, const fft_memory memory, piece p) {
  char *const *from = memory.parts[FFT_FROM];
  char *const *to = memory.parts[FFT_TO];
  const char *factors = pass->has_factors ? memory.parts[FFT_FACTORS][0] : nullptr;
  const int64_t loaded = pass->loaded;
  const int64_t real_length = pass->real_length;
  const bool reads_imaginary = pass->sides[FFT_FROM].form != FFT_REAL;
  const bool writes_imaginary = pass->sides[FFT_TO].form != FFT_REAL;
  const double scale = pass->scale * (real_length != 0 ? 2 : 1);
  const double bias = pass->bias;
  for (; p.count > 0; p.count--, p.position += p.advance) {
    fft_root x = {0, 0};
    if (p.position < loaded) {
      x.re = get(is_wide, from[0], p.at[FFT_FROM]) * scale;
      if (reads_imaginary) x.im = get(is_wide, from[1], p.at[FFT_FROM]) * scale;
      if (real_length != 0 && (p.position == 0 || 2 * p.position == real_length))
        x = (fft_root){x.re / 2, 0};
      if (factors != nullptr) {
        const fft_root w = {get(is_wide, factors, p.at[FFT_FACTORS]),
                            get(is_wide, factors, p.at[FFT_FACTORS] + 1)};
        x = (fft_root){x.re * w.re - x.im * w.im, x.re * w.im + x.im * w.re};
      }
    }
    put(is_wide, to[0], p.at[FFT_TO], x.re + bias);
    if (writes_imaginary) put(is_wide, to[1], p.at[FFT_TO], x.im);
    for (int32_t side = 0; side < FFT_SIDES; side++) p.at[side] += p.steps[side];
  }
}

// Does as much of a piece as has input, and returns how many positions that is.
static int64_t copy_vectors(const fft_job *job, fft_memory memory, int64_t size,
                            fft_piece_f32_function *on_vectors, const piece *p) {
  const int64_t count =
      job->pass.folds ? p->count : tenon_min(p->count, job->pass.loaded - p->position);
  if (count < FFT_MAX_LANES) return 0;
  for (int32_t side = 0; side < (job->pass.has_factors ? FFT_SIDES : FFT_FACTORS); side++) {
    for (int32_t part = 0; part < 2; part++) memory.parts[side][part] += p->at[side] * size;
  }
  on_vectors(&job->lines, &memory, p->position, p->position + count);
  return count;
}

// Whether a piece is nothing but zeros that lie side by side.
static bool is_only_padding(const fft_job *job, const piece *p) {
  return p->position >= job->pass.loaded && job->pass.bias == 0 && p->count > 0 &&
         job->pass.sides[FFT_TO].form == FFT_INTERLEAVED && p->steps[FFT_TO] == 2;
}

void fft_copy(const fft_job *job, const fft_memory *memory, tenon_dtype dtype,
              fft_piece_f32_function *on_vectors, int64_t begin, int64_t end) {
  const fft_pass *pass = &job->pass;
  const int32_t axis = copy_axis(job);
  const int64_t length = line_length(job, axis);
  const int64_t pieces = pieces_per_line(length);
  for (int64_t number = begin; number < end; number++) {
    int64_t first = number % pieces * PIECE_POSITIONS;
    piece p = {.position = first,
               .advance = axis == pass->along,
               .count = number % pieces == pieces - 1 ? length - first : PIECE_POSITIONS};
    for (int64_t dim = FFT_LAST_AXIS, rest = number / pieces; dim >= 0; dim--) {
      if (dim == axis) continue;
      if (dim == pass->along) p.position = rest % pass->shape[dim];
      for (int32_t side = 0; side < FFT_SIDES; side++)
        p.at[side] += rest % pass->shape[dim] * pass->sides[side].strides[dim];
      rest /= pass->shape[dim];
    }
    const int64_t done = fft_copies_vectors(job)
                             ? copy_vectors(job, *memory, tenon_dtype_size(dtype), on_vectors, &p)
                             : 0;
    first += done;
    p.position += done;
    p.count -= done;
    for (int32_t side = 0; side < FFT_SIDES; side++) {
      p.steps[side] = pass->sides[side].strides[axis];
      p.at[side] += first * p.steps[side];
    }
    if (is_only_padding(job, &p)) {
      const int64_t size = tenon_dtype_size(dtype);
      memset(memory->parts[FFT_TO][0] + p.at[FFT_TO] * size, 0, 2 * p.count * size);
      continue;
    }
    if (dtype == TENON_F64) copy_piece(true, pass, *memory, p);
    if (dtype == TENON_F32) copy_piece(false, pass, *memory, p);
  }
}
