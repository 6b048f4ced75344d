#include "gemm_source.h"

#include <string.h>

#include "pixels.h"

// With fewer channels, joined taps are worth a padded copy of the image.
enum { FEW_CHANNELS = 32, LINE_ALIGNMENT = 32 };

static const tenon_conv2d_attrs *attrs_of(const gemm_source *source) {
  return source->node->attrs;
}

// The pixels of a line that `count` windows side by side reach.
static int64_t span_of(const gemm_source *source, int64_t count) {
  const int64_t width = source->node->inputs[TENON_INPUT_W]->type.shape[2];
  return (count - 1) * attrs_of(source)->stride[1] + (width - 1) * attrs_of(source)->dilation[1] +
         1;
}

static bool is_made_of_words(const gemm_source *source) {
  const gemm_matrix *a = &source->a;
  const gemm_arithmetic arithmetic = source->arithmetic;
  const bool has_values = tenon_dtype_size(a->dtype) == gemm_value_bytes(arithmetic) &&
                          (arithmetic != GEMM_VNNI || a->dtype == TENON_QU8);
  return has_values && a->column_stride == 1 && source->panel == 0 &&
         a->columns % gemm_kr(arithmetic) == 0;
}

static void plan_image(gemm_source *source) {
  const tenon_conv2d_attrs *attrs = attrs_of(source);
  const int64_t width = source->node->inputs[TENON_INPUT_W]->type.shape[2];
  const int64_t channels = source->a.columns;
  const bool is_dense = attrs->groups == 1 && attrs->pad[1] == 0 && attrs->pad[3] == 0;
  // A tap's last word may run into the next pixel, as B has zeros there. But zero times a real
  // need not be zero.
  const bool may_join = attrs->dilation[1] == 1 && width > 1 &&
                        (source->arithmetic != GEMM_BF16_DOT || channels % 2 == 0);
  const bool is_sparse = attrs->stride[1] > 2 * width || attrs->dilation[1] > 4;
  if (may_join && !is_dense && !is_sparse && channels < FEW_CHANNELS) source->staging = STAGE_RUNS;
  if (source->staging == STAGE_RUNS && is_sparse) source->staging = STAGE_ENTRIES;
  source->across = width;
  if (!may_join ||
      !(source->staging == STAGE_RUNS || (source->staging == STAGE_NOTHING && is_dense)))
    return;
  source->across = 1;
  source->taps /= width;
  source->depth *= width;
}

void gemm_plan_source(const tenon_node *node, gemm_arithmetic arithmetic, gemm_source *source) {
  source->node = node;
  source->arithmetic = arithmetic;
  source->depth = source->a.columns;
  source->staging = source->kind == SOURCE_TABLE ? STAGE_ENTRIES : STAGE_RUNS;
  if (is_made_of_words(source)) source->staging = STAGE_NOTHING;
  if (source->kind == SOURCE_IMAGE) plan_image(source);
  source->words = tenon_ceil_div(source->depth, gemm_kr(arithmetic));
  if (source->staging != STAGE_RUNS) {
    source->pitch = source->a.row_stride * tenon_dtype_size(source->a.dtype);
  } else if (source->depth > source->a.columns) {
    source->pitch = source->a.columns * gemm_value_bytes(arithmetic);
  } else {
    source->pitch = 4 * source->words;
  }
}

int64_t gemm_staged_bytes(const gemm_source *source, int64_t rows) {
  if (source->staging == STAGE_NOTHING) return 0;
  if (source->kind != SOURCE_IMAGE || source->staging == STAGE_ENTRIES)
    return rows * source->taps * 4 * source->words;
  const int64_t runs = tenon_min(rows, rows / source->node->outputs[0]->type.shape[2] + 2);
  const int64_t pixels = span_of(source, rows) + (runs - 1) * span_of(source, 1);
  return source->taps / source->across * (pixels * source->pitch + runs * (4 + LINE_ALIGNMENT));
}

double gemm_row_cycles(const gemm_source *source, int32_t lanes) {
  const double taps = (double)source->taps;
  const double vectors = (double)source->pitch / (4 * lanes);
  if (source->staging == STAGE_NOTHING) return taps;
  if (source->staging == STAGE_ENTRIES) return taps * (40 + 1.5 * (double)source->words / lanes);
  if (source->kind == SOURCE_MATRIX) return 2 + vectors * (source->a.column_stride == 1 ? 1.5 : 4);
  return taps + 2 * vectors * (double)(attrs_of(source)->stride[0] * attrs_of(source)->stride[1]);
}

// The matrix of the request's product.
static gemm_matrix matrix_of(const gemm_source *source, const gemm_rows *rows) {
  gemm_matrix a = source->a;
  const char *data = rows->call->inputs[0].data;
  a.data =
      data + (source->offset + rows->product * source->batch_stride) * tenon_dtype_size(a.dtype);
  a.end = data + source->node->inputs[0]->bytes;
  return a;
}

static void stage_rows(const gemm_source *source, const gemm_rows *rows, gemm_matrix a,
                       int64_t count, char *to) {
  a.rows = count;
  const bool is_flat = a.column_stride == 1 && a.row_stride == a.columns &&
                       source->pitch == a.columns * gemm_value_bytes(source->arithmetic);
  if (is_flat) {
    a.columns *= count;
    a.rows = 1;
  }
  kernels_of(rows->call)->gemm_stage(source->arithmetic, &a, to, source->pitch);
}

static void find_matrix_rows(const gemm_source *source, const gemm_rows *rows) {
  const gemm_matrix whole = matrix_of(source, rows);
  if (source->staging == STAGE_NOTHING) {
    fill_entries(rows->table, rows->count, whole.data + rows->first * source->pitch, source->pitch);
    return;
  }
  fill_entries(rows->table, rows->count, rows->staged, source->pitch);
  for (int64_t done = 0, count = 0; done < rows->count; done += count) {
    const int64_t row = rows->first + done;
    const int64_t within = source->panel > 0 ? row % source->panel : 0;
    const int64_t start =
        source->panel > 0 ? (row - within) * whole.columns + within : row * whole.row_stride;
    count = tenon_min(rows->count - done, source->panel > 0 ? source->panel - within : INT64_MAX);
    gemm_matrix part = whole;
    part.data += start * tenon_dtype_size(whole.dtype);
    stage_rows(source, rows, part, count, rows->staged + done * source->pitch);
  }
}

static void find_table_rows(const gemm_source *source, const gemm_rows *rows) {
  const char *a = matrix_of(source, rows).data;
  const int64_t *named =
      (const int64_t *)rows->call->inputs[TENON_INPUT_TABLE].data + rows->first * source->taps;
  for (int64_t row = 0; row < rows->count; row++) {
    for (int64_t tap = 0; tap < source->taps; tap++, named++)
      rows->table[tap * rows->count + row] = *named < 0 ? rows->zeros : a + *named * source->pitch;
  }
}

// Some windows side by side, and one line of the image under them.
typedef struct window_line {
  int64_t windows;
  int64_t left;  // the column of the first window's first tap
  int64_t width;
  gemm_matrix pixels;
} window_line;

// Returns the bytes that it took.
static int64_t stage_line(const gemm_source *source, const gemm_rows *rows, const window_line *line,
                          char *to) {
  const int64_t span = span_of(source, line->windows);
  const int64_t before = tenon_min(tenon_max(-line->left, 0), span);
  const int64_t end = tenon_max(tenon_min(line->width - line->left, span), before);
  if (before > 0) memset(to, rows->zeros[0], before * source->pitch);
  if (end > before) {
    gemm_matrix part = line->pixels;
    part.data += (line->left + before) * part.row_stride * tenon_dtype_size(part.dtype);
    stage_rows(source, rows, part, end - before, to + before * source->pitch);
  }
  memset(to + end * source->pitch, rows->zeros[0], (span - end) * source->pitch + 4);
  return tenon_round_up(span * source->pitch + 4, LINE_ALIGNMENT);
}

static void find_pixels(const gemm_source *source, const gemm_rows *rows) {
  const tenon_conv2d_attrs *attrs = attrs_of(source);
  const tenon_type *x = &source->node->inputs[TENON_INPUT_X]->type;
  const int64_t *y = source->node->outputs[0]->type.shape;
  const int64_t height = source->node->inputs[TENON_INPUT_W]->type.shape[1];
  const gemm_matrix whole = matrix_of(source, rows);
  const int64_t line_entries = source->across * rows->count;
  int64_t at[3] = {0};
  if (rows->first > 0) {
    at[0] = rows->first / y[2] / y[1];
    at[1] = rows->first / y[2] % y[1];
    at[2] = rows->first % y[2];
  }
  char *staged = rows->staged;
  window_line line = {.width = x->shape[2], .pixels = whole};
  for (int64_t done = 0; done < rows->count; done += line.windows, at[2] = 0) {
    // The windows above these have staged most of their lines.
    const bool follows = line.windows == y[2] && at[1] > 0 && attrs->dilation[0] == 1;
    line.windows = tenon_min(y[2] - at[2], rows->count - done);
    line.left = at[2] * attrs->stride[1] - attrs->pad[1];
    for (int64_t i = 0; i < height; i++) {
      const int64_t row = at[1] * attrs->stride[0] - attrs->pad[0] + i * attrs->dilation[0];
      const char **entries = rows->table + i * line_entries + done;
      pixel_line found = line_of_image(x, whole.data, at[0], row, rows->zeros);
      line.pixels.data = found.first;
      found.pitch = source->pitch;
      if (found.first != NULL && source->staging == STAGE_RUNS) {
        const bool is_staged = follows && i + attrs->stride[0] < height;
        found.first = is_staged ? entries[attrs->stride[0] * line_entries - y[2]] : staged;
        found.begin = line.left;
        found.end = INT64_MAX;
        if (!is_staged) staged += stage_line(source, rows, &line, staged);
      }
      for (int64_t j = 0; j < source->across; j++, entries += rows->count) {
        point_at_pixels(&found, line.left + j * attrs->dilation[1], attrs->stride[1], line.windows,
                        entries);
      }
    }
    if (++at[1] < y[1]) continue;
    at[1] = 0;
    at[0]++;
  }
}

static void stage_entries(const gemm_source *source, const gemm_rows *rows) {
  gemm_matrix tap = matrix_of(source, rows);
  tap.rows = 1;
  for (int64_t i = 0; i < source->taps * rows->count; i++) {
    if (rows->table[i] == rows->zeros) continue;
    char *to = rows->staged + i * 4 * source->words;
    tap.data = rows->table[i];
    kernels_of(rows->call)->gemm_stage(source->arithmetic, &tap, to, 0);
    rows->table[i] = to;
  }
}

void gemm_find_rows(const gemm_source *source, const gemm_rows *rows) {
  if (source->node->inputs[0]->elements == 0 || source->words == 0) {
    fill_entries(rows->table, source->taps * rows->count, rows->zeros, 0);
    return;
  }
  if (source->kind == SOURCE_MATRIX) find_matrix_rows(source, rows);
  if (source->kind == SOURCE_IMAGE) find_pixels(source, rows);
  if (source->kind == SOURCE_TABLE) find_table_rows(source, rows);
  if (source->staging == STAGE_ENTRIES) stage_entries(source, rows);
}
