// The Fourier transform, an axis at a time, on a few lines side by side.
#include <string.h>

#include "interp.h"

enum { LINES = 4, LARGEST_RADIX = 61 };

// One position of each line.
typedef double lanes __attribute__((vector_size(LINES * sizeof(double)), aligned(sizeof(double))));
typedef struct point {
  lanes re, im;
} point;

typedef struct root {
  double re, im;
} root;

// exp(-2πi k / n)
static root root_of_unity(int64_t k, int64_t n) {
  const long double angle = -2 * M_PIl * (long double)k / (long double)n;
  return (root){2 * (k % n) == n ? -1 : (double)cosl(angle),
                2 * k % n == 0 ? 0 : (double)sinl(angle)};
}

static TENON_INLINED point times(point a, root w) {
  return (point){a.re * w.re - a.im * w.im, a.re * w.im + a.im * w.re};
}

static TENON_INLINED point times_plus(point a, root w, point sum) {
  const point product = times(a, w);
  return (point){sum.re + product.re, sum.im + product.im};
}

// The least prime factor, or 0 if that is above LARGEST_RADIX.
static int64_t radix_of(int64_t n) {
  if (n % 2 == 0) return 2;
  for (int64_t radix = 3; radix <= LARGEST_RADIX; radix += 2) {
    if (n % radix == 0) return radix;
  }
  return 0;
}

// Stockham's method. Position k * count + j holds bin k of the transform of every count-th element
// from j on, and each round joins `radix` of those. Returns the array that ends up with the result.
TENON_VECTORIZED static point *stockham(int64_t n, const root *roots, point *from, point *to) {
  for (int64_t count = n; count > 1;) {
    const int64_t radix = radix_of(count);
    const int64_t old_bins = n / count;
    count /= radix;
    // With two parts, bins half a turn apart have the same product, with opposite signs.
    for (int64_t k = 0; radix == 2 && k < old_bins; k++) {
      const root w = roots[k * count];
      for (int64_t j = 0; j < count; j++) {
        const point even = from[2 * k * count + j];
        const point odd = times(from[(2 * k + 1) * count + j], w);
        to[k * count + j] = (point){even.re + odd.re, even.im + odd.im};
        to[k * count + j + n / 2] = (point){even.re - odd.re, even.im - odd.im};
      }
    }
    for (int64_t k = 0, old_k = 0; radix > 2 && k < old_bins * radix; k++) {
      const point *parts = from + old_k * radix * count;
      old_k = old_k + 1 < old_bins ? old_k + 1 : 0;
      for (int64_t part = 1, power = 0; part < radix; part++) {
        power += k * count - (power + k * count < n ? 0 : n);
        const root w = roots[power];
        const point *sums = part == 1 ? parts : to + k * count;
        for (int64_t j = 0; j < count; j++)
          to[k * count + j] = times_plus(parts[part * count + j], w, sums[j]);
      }
    }
    point *const done = to;
    to = from;
    from = done;
  }
  return from;
}

// A length with a large prime factor goes through a convolution of this size, by Bluestein's
// method.
static int64_t working_size(int64_t n) {
  int64_t rest = n;
  while (radix_of(rest) != 0) rest /= radix_of(rest);
  int64_t size = 1;
  while (size < 2 * n - 1) size *= 2;
  return rest == 1 ? n : size;
}

// One side of a pass. `im` is nullptr on a real side.
typedef struct view {
  tenon_fft_layout layout;
  tenon_dtype dtype;
  void *re, *im;
} view;

typedef struct pass {
  view from, to;
  int32_t axis;
  int64_t n, size;  // the length, and its working size
  int64_t lines;
  double sign;  // of imaginary parts: an inverse transform is a forward one between conjugations
  double scale, bias;
  root *roots, *chirp, *kernel;
  point *buffers;  // two for each thread
} pass;

static void make_tables(const pass *made) {
  for (int64_t k = 0; k < made->size; k++) made->roots[k] = root_of_unity(k, made->size);
  if (made->size == made->n) return;
  point *line = memset(made->buffers, 0, made->size * sizeof(point));
  for (int64_t k = 0, square = 0; k < made->n; square = (square + 2 * k++ + 1) % (2 * made->n)) {
    made->chirp[k] = root_of_unity(square, 2 * made->n);
    line[k] = line[(made->size - k) % made->size] =
        (point){{made->chirp[k].re}, {-made->chirp[k].im}};
  }
  line = stockham(made->size, made->roots, line, line + made->size);
  for (int64_t k = 0; k < made->size; k++)
    made->kernel[k] =
        (root){line[k].re[0] / (double)made->size, line[k].im[0] / (double)made->size};
}

static point *transform(const pass *job, point *line) {
  point *const pair[] = {line, line + job->size};
  if (job->size == job->n) return stockham(job->n, job->roots, line, pair[1]);
  for (int64_t k = 0; k < job->size; k++)
    line[k] = k < job->n ? times(line[k], job->chirp[k]) : (point){{0}, {0}};
  line = stockham(job->size, job->roots, line, pair[1]);
  for (int64_t k = 0; k < job->size; k++) line[k] = times(line[k], job->kernel[k]);
  // A second forward transform is an inverse one, read backwards.
  line = stockham(job->size, job->roots, line, pair[line == pair[0]]);
  for (int64_t k = 0; k < job->n; k++)
    line[k] = times(line[(job->size - k) % job->size], job->chirp[k]);
  return line;
}

static int64_t line_start(const view *side, int32_t along, int64_t line) {
  int64_t start = side->layout.offset;
  for (int32_t axis = 3; axis >= 0; axis--) {
    if (axis == along) continue;
    start += line % side->layout.shape[axis] * side->layout.strides[axis];
    line /= side->layout.shape[axis];
  }
  return start;
}

// One part of each line's element, `step` after its start. `part` may be nullptr, for zeros.
static TENON_INLINED void get(const view *side, const void *part, const int64_t *starts,
                              int64_t step, double scale, lanes *to) {
  lanes got = {};
  if (part != nullptr && side->dtype == TENON_F64) {
    for (int32_t i = 0; i < LINES; i++) got[i] = ((const double *)part)[starts[i] + step];
  } else if (part != nullptr) {
    for (int32_t i = 0; i < LINES; i++) got[i] = ((const float *)part)[starts[i] + step];
  }
  *to = got * scale;
}

static TENON_INLINED void put(const view *side, void *part, const int64_t *starts, int64_t step,
                              const lanes *from) {
  if (part != nullptr && side->dtype == TENON_F64) {
    for (int32_t i = 0; i < LINES; i++) ((double *)part)[starts[i] + step] = (*from)[i];
  } else if (part != nullptr) {
    for (int32_t i = 0; i < LINES; i++) ((float *)part)[starts[i] + step] = (float)(*from)[i];
  }
}

TENON_VECTORIZED static void run_lines(void *argument, int64_t block, int32_t thread) {
  const pass job = *(const pass *)argument;
  point *line = job.buffers + 2 * job.size * thread;
  int64_t from[LINES];
  int64_t to[LINES];
  for (int32_t i = 0; i < LINES; i++) {
    const int64_t index = tenon_min(block * LINES + i, job.lines - 1);
    from[i] = line_start(&job.from, job.axis, index);
    to[i] = line_start(&job.to, job.axis, index);
  }
  for (int64_t k = 0; k < job.n; k++) {
    // A real result has a symmetric spectrum, of which half is stored.
    const bool is_mirrored = k >= job.from.layout.shape[job.axis];
    const bool is_real = job.to.im == nullptr && (k == 0 || 2 * k == job.n);
    const int64_t step = (is_mirrored ? job.n - k : k) * job.from.layout.strides[job.axis];
    const double im_scale = (is_mirrored ? -job.sign : job.sign) * job.scale;
    get(&job.from, job.from.re, from, step, job.scale, &line[k].re);
    get(&job.from, is_real ? nullptr : job.from.im, from, step, im_scale, &line[k].im);
  }
  line = transform(&job, line);
  for (int64_t k = 0; k < job.to.layout.shape[job.axis]; k++) {
    const int64_t step = k * job.to.layout.strides[job.axis];
    const point result = {line[k].re + job.bias, line[k].im * job.sign};
    put(&job.to, job.to.re, to, step, &result.re);
    put(&job.to, job.to.im, to, step, &result.im);
  }
}

static view view_of(const tenon_fft_attrs *attrs, bool is_output, tenon_dtype dtype,
                    const tenon_ref *parts) {
  view side = {tenon_fft_side(attrs, is_output), dtype, parts[0].data};
  if (side.layout.is_planar) side.im = parts[1].data;
  if (side.layout.width == 2) side.im = (char *)side.re + tenon_dtype_size(dtype);
  return side;
}

// What lies between the passes: the complex side, packed and interleaved.
static tenon_fft_layout middle_layout(const tenon_fft_attrs *attrs) {
  const tenon_fft_attrs packed = {attrs->lengths, attrs->kind, attrs->batch};
  return tenon_fft_side(&packed, attrs->kind != TENON_FFT_REAL_INVERSE);
}

// The geometry of pass `index`. The last axis comes first, except before a real result.
static pass plan_pass(const tenon_fft_attrs *attrs, int32_t index) {
  const int32_t rank = attrs->lengths.count;
  const int32_t at = attrs->kind == TENON_FFT_REAL_INVERSE ? index : rank - 1 - index;
  const tenon_fft_layout middle = middle_layout(attrs);
  pass planned = {.axis = 4 - rank + at, .n = attrs->lengths.values[at]};
  planned.size = working_size(planned.n);
  planned.lines = middle.elements / middle.shape[planned.axis];
  return planned;
}

static int32_t threads_of(const tenon_host *host, const pass *job) {
  if ((double)job->lines * (double)job->size < 1e4) return 1;
  return (int32_t)tenon_min(host->thread_count, tenon_ceil_div(job->lines, LINES));
}

static int64_t middle_words(const tenon_fft_attrs *attrs) {
  return attrs->lengths.count > 1 ? middle_layout(attrs).extent : 0;
}

int64_t fft_scratch(const tenon_step *step) {
  const tenon_fft_attrs *attrs = step->node->attrs;
  int64_t most = 0;
  for (int32_t i = 0; middle_layout(attrs).elements > 0 && i < attrs->lengths.count; i++) {
    const pass job = plan_pass(attrs, i);
    const int64_t per_position =
        (int64_t)((3 * sizeof(root) + 2 * sizeof(point) * threads_of(step->host, &job)) /
                  sizeof(double));
    most = tenon_max(most, tenon_capped(job.size, per_position, 0));
  }
  return middle_words(attrs) + most + INT64_C(2) * LINES;
}

bool fft_is_raw(const tenon_node *node, int32_t operand) {
  return true;
}

tenon_status interp_fft(const operands *values) {
  const tenon_fft_attrs *attrs = values->node->attrs;
  const tenon_dtype dtype = values->node->inputs[0]->type.dtype;
  const view middle = {middle_layout(attrs), TENON_F64, values->scratch, values->scratch + 1};
  const int32_t last = attrs->lengths.count - 1;
  const bool is_inverse = attrs->kind == TENON_FFT_INVERSE || attrs->kind == TENON_FFT_REAL_INVERSE;
  for (int32_t i = 0; middle.layout.elements > 0 && i <= last; i++) {
    pass job = plan_pass(attrs, i);
    job.from = i == 0 ? view_of(attrs, false, dtype, values->call->inputs) : middle;
    job.to = i == last ? view_of(attrs, true, dtype, values->call->outputs) : middle;
    job.sign = is_inverse ? -1 : 1;
    job.scale = i == 0 ? attrs->load_scale : 1;
    job.bias = i == last ? attrs->store_bias : 0;
    job.roots = (root *)(values->scratch + middle_words(attrs));
    job.chirp = job.roots + job.size;
    job.kernel = job.chirp + job.size;
    job.buffers = (point *)tenon_round_up((intptr_t)(job.kernel + job.size), sizeof(point));
    make_tables(&job);
    values->host->parallel_for(values->host, tenon_ceil_div(job.lines, LINES),
                               threads_of(values->host, &job), run_lines, &job);
  }
  return TENON_OK;
}
