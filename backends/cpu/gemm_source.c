#include "gemm_source.h"

#include <string.h>

#include "pixels.h"

// With fewer channels, joined taps are worth a padded copy of the image, or in a wide one of its
// borders.
enum { FEW_CHANNELS = 32, WIDE_ROW = 40, LINE_ALIGNMENT = 32 };

static const tenon_conv2d_attrs *attrs_of(const gemm_source *source) {
  return source->node->attrs;
}

// The pixels that `count` windows in a row reach, along an axis.
static int64_t reach_of(const gemm_source *source, int32_t axis, int64_t count) {
  const int64_t size = source->node->inputs[TENON_INPUT_W]->type.shape[1 + axis];
  return (count - 1) * attrs_of(source)->stride[axis] +
         (size - 1) * attrs_of(source)->dilation[axis] + 1;
}

static int64_t staged_line_bytes(const gemm_source *source, int64_t span) {
  return tenon_round_up(span * source->pitch + 4, LINE_ALIGNMENT);
}

// For one row of the result, staged either way.
static double staging_cycles(const gemm_source *source, gemm_staging staging, int64_t taps) {
  const double copy = (double)(source->a.columns * gemm_value_bytes(source->arithmetic)) / 24;
  if (staging == STAGE_ENTRIES) return (double)taps * (40 + copy);
  if (source->kind == SOURCE_MATRIX) return copy * (source->a.column_stride == 1 ? 1 : 3);
  return copy * (double)attrs_of(source)->stride[0] * (double)attrs_of(source)->stride[1];
}

static bool is_made_of_words(const gemm_source *source) {
  const gemm_matrix *a = &source->a;
  const gemm_arithmetic arithmetic = source->arithmetic;
  if (a->column_stride != 1 || source->panel != 0) return false;
  const bool has_values = source->element_bytes == gemm_value_bytes(arithmetic) &&
                          (arithmetic != GEMM_BYTES || a->dtype == TENON_QU8);
  return source->is_raw || (has_values && a->columns % gemm_kr(arithmetic) == 0);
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
  const bool is_sparse = tenon_max(attrs->dilation[0], attrs->dilation[1]) > 4 ||
                         staging_cycles(source, STAGE_RUNS, source->taps) >
                             staging_cycles(source, STAGE_ENTRIES, source->taps);
  const bool is_wide =
      source->node->outputs[0]->type.shape[2] >= WIDE_ROW + attrs->pad[1] + attrs->pad[3];
  if (source->staging == STAGE_NOTHING && may_join && !is_dense && channels < FEW_CHANNELS) {
    if (!is_sparse) source->staging = STAGE_RUNS;
    if (is_wide && attrs->groups == 1) source->staging = STAGE_BORDERS;
  }
  if (source->staging == STAGE_RUNS && is_sparse) source->staging = STAGE_ENTRIES;
  source->across = width;
  if (!may_join || source->staging == STAGE_ENTRIES ||
      (source->staging == STAGE_NOTHING && !is_dense))
    return;
  source->across = 1;
  source->taps /= width;
  source->depth *= width;
}

void gemm_plan_source(const tenon_node *node, gemm_arithmetic arithmetic, gemm_source *source) {
  source->node = node;
  source->arithmetic = arithmetic;
  if (source->is_raw) source->a.dtype = TENON_QU8;
  source->depth = source->a.columns;
  source->element_bytes = tenon_dtype_size(source->a.dtype);
  source->staging = source->kind == SOURCE_TABLE ? STAGE_ENTRIES : STAGE_RUNS;
  if (is_made_of_words(source)) source->staging = STAGE_NOTHING;
  if (source->kind == SOURCE_IMAGE) plan_image(source);
  source->words = tenon_ceil_div(source->depth, gemm_kr(arithmetic));
  if (source->staging != STAGE_RUNS) {
    source->pitch = source->a.row_stride * source->element_bytes;
  } else if (source->depth > source->a.columns) {
    source->pitch = source->a.columns * gemm_value_bytes(arithmetic);
  } else {
    source->pitch = 4 * source->words;
  }
  source->is_flat = source->a.column_stride == 1 && source->a.row_stride == source->a.columns &&
                    source->pitch == source->a.columns * gemm_value_bytes(arithmetic);
  source->is_empty = node->inputs[0]->elements == 0 || source->words == 0;
}

int64_t gemm_staged_bytes(const gemm_source *source, int64_t rows) {
  if (source->staging == STAGE_NOTHING) return 0;
  if (source->staging == STAGE_BORDERS) {
    const int64_t *pad = attrs_of(source)->pad;
    rows =
        tenon_min(rows, (rows / source->node->outputs[0]->type.shape[2] + 2) * (pad[1] + pad[3]));
  }
  if (source->kind != SOURCE_IMAGE || source->staging != STAGE_RUNS)
    return rows * source->taps * 4 * source->words;
  const int64_t *x = source->node->inputs[TENON_INPUT_X]->type.shape;
  const int64_t *y = source->node->outputs[0]->type.shape;
  if (y[2] > GEMM_MAX_REQUEST)
    return 2 * tenon_min(reach_of(source, 0, 1), x[1]) *
           staged_line_bytes(source, reach_of(source, 1, rows));
  const int64_t y_lines = rows / y[2] + 2;
  const int64_t images = y_lines / y[1] + 2;
  const int64_t lines = reach_of(source, 0, y_lines) + images * reach_of(source, 0, 2);
  return tenon_min(lines, x[0] * x[1]) * staged_line_bytes(source, reach_of(source, 1, y[2]));
}

double gemm_row_cycles(const gemm_source *source) {
  if (source->staging == STAGE_NOTHING || source->staging == STAGE_BORDERS)
    return (double)source->taps;
  const bool cuts_rows = source->staging == STAGE_RUNS && !source->is_flat;
  return (double)source->taps + staging_cycles(source, source->staging, source->taps) +
         (cuts_rows ? 15 : 0);
}

// Of the request's product.
static const char *start_of(const gemm_source *source, const gemm_rows *rows) {
  return (const char *)rows->call->inputs[0].data +
         (source->offset + rows->product * source->batch_stride) * source->element_bytes;
}

// Gives the product's matrix, from an element on.
static void find_matrix(const gemm_source *source, const gemm_rows *rows, int64_t element,
                        gemm_matrix *out) {
  *out = source->a;
  out->data = start_of(source, rows) + element * source->element_bytes;
  out->end = (const char *)rows->call->inputs[0].data + source->node->inputs[0]->bytes;
}

static void stage(const gemm_source *source, const gemm_rows *rows, gemm_matrix *a, int64_t count,
                  char *to, int64_t to_stride) {
  a->rows = count;
  kernels_of(rows->call)->gemm_stage(source->arithmetic, a, to, to_stride);
}

static inline void stage_matrix(const gemm_source *source, const gemm_rows *rows) {
  gemm_matrix part;
  find_matrix(source, rows, rows->first * source->a.row_stride, &part);
  if (source->is_flat) part.columns *= rows->count;
  stage(source, rows, &part, source->is_flat ? 1 : rows->count, rows->staged, source->pitch);
}

static void find_matrix_rows(const gemm_source *source, const gemm_rows *rows) {
  if (source->staging == STAGE_NOTHING) {
    fill_entries(rows->table, rows->count, start_of(source, rows) + rows->first * source->pitch,
                 source->pitch);
    return;
  }
  fill_entries(rows->table, rows->count, rows->staged, source->pitch);
  if (source->panel == 0) {
    stage_matrix(source, rows);
    return;
  }
  gemm_matrix part;
  for (int64_t done = 0; done < rows->count; done += part.rows) {
    const int64_t within = (rows->first + done) % source->panel;
    find_matrix(source, rows, (rows->first + done - within) * source->a.columns + within, &part);
    stage(source, rows, &part, tenon_min(rows->count - done, source->panel - within),
          rows->staged + done * source->pitch, source->pitch);
  }
}

static void find_table_rows(const gemm_source *source, const gemm_rows *rows) {
  const char *a = start_of(source, rows);
  const int64_t *named =
      (const int64_t *)rows->call->inputs[TENON_INPUT_TABLE].data + rows->first * source->taps;
  for (int64_t row = 0; row < rows->count; row++) {
    for (int64_t tap = 0; tap < source->taps; tap++, named++)
      rows->table[tap * rows->count + row] = *named < 0 ? rows->zeros : a + *named * source->pitch;
  }
}

// The image, row and column of a pixel of the result.
static void locate_window(const gemm_source *source, int64_t pixel, int64_t at[3]) {
  const int64_t *y = source->node->outputs[0]->type.shape;
  at[0] = pixel / y[2] / y[1];
  at[1] = pixel / y[2] % y[1];
  at[2] = pixel % y[2];
}

static gemm_band band_of(const gemm_source *source, int64_t first, int64_t count) {
  const tenon_conv2d_attrs *attrs = attrs_of(source);
  const tenon_type *x = &source->node->inputs[TENON_INPUT_X]->type;
  if (source->staging != STAGE_RUNS)
    return (gemm_band){.span = x->shape[2], .line_bytes = x->shape[2] * source->pitch};
  int64_t begin[3];
  int64_t last[3];
  locate_window(source, first, begin);
  locate_window(source, first + count - 1, last);
  const int64_t top = begin[1] * attrs->stride[0] - attrs->pad[0];
  const int64_t bottom = last[1] * attrs->stride[0] - attrs->pad[0] + reach_of(source, 0, 1);
  const bool is_one_row = last[2] - begin[2] == count - 1;
  gemm_band band = {
      begin[0] * x->shape[1] + tenon_min(tenon_max(top, 0), x->shape[1]),
      last[0] * x->shape[1] + tenon_min(tenon_max(bottom, 0), x->shape[1]),
      (is_one_row ? begin[2] * attrs->stride[1] : 0) - attrs->pad[1],
      reach_of(source, 1, is_one_row ? count : source->node->outputs[0]->type.shape[2])};
  band.line_bytes = staged_line_bytes(source, band.span);
  return band;
}

__attribute__((noinline)) static void stage_band(const gemm_source *source, const gemm_rows *rows,
                                                 const gemm_band *band) {
  const int64_t width = source->node->inputs[TENON_INPUT_X]->type.shape[2];
  const int64_t before = tenon_min(tenon_max(-band->left, 0), band->span);
  const int64_t end = tenon_max(tenon_min(width - band->left, band->span), before);
  const int64_t lines = band->bottom - band->top;
  if (end > before && lines > 0) {
    gemm_matrix part;
    find_matrix(source, rows, (band->top * width + band->left + before) * source->a.row_stride,
                &part);
    char *to = rows->staged + before * source->pitch;
    if (source->is_flat) {
      part.columns *= end - before;
      part.row_stride *= width;
      stage(source, rows, &part, lines, to, band->line_bytes);
    }
    for (int64_t line = 0; !source->is_flat && line < lines; line++) {
      stage(source, rows, &part, end - before, to + line * band->line_bytes, source->pitch);
      part.data += width * part.row_stride * source->element_bytes;
    }
  }
  for (int64_t line = 0; end - before < band->span && line < lines; line++) {
    char *to = rows->staged + line * band->line_bytes;
    memset(to, rows->zeros[0], before * source->pitch);
    memset(to + end * source->pitch, rows->zeros[0], (band->span - end) * source->pitch);
  }
}

// Points the entries at either end that hold no pixels yet to padded copies. `column` is that of
// the first entry. Returns the end of the copies.
static char *stage_borders(const gemm_source *source, const pixel_line *line, int64_t column,
                           int64_t count, const char **entries, char *to) {
  const int64_t stride = attrs_of(source)->stride[1];
  const int64_t width = source->depth / source->a.columns;
  for (int64_t step = 1; step >= -1; step -= 2) {
    for (int64_t i = step > 0 ? 0 : count - 1; i >= 0 && i < count && entries[i] == line->zeros;
         i += step) {
      const int64_t left = column + i * stride;
      const int64_t begin = tenon_max(left, 0);
      const int64_t end = tenon_min(left + width, line->end + width - 1);
      entries[i] = memcpy(to, line->zeros, width * line->pitch);
      if (end > begin)
        memcpy(to + (begin - left) * line->pitch, line->first + begin * line->pitch,
               (end - begin) * line->pitch);
      to += width * line->pitch;
    }
  }
  return to;
}

// `pixels` is where the band starts.
static void point_at_windows(const gemm_source *source, const gemm_rows *rows, int64_t table_pitch,
                             const gemm_band *band, const char *pixels) {
  const tenon_conv2d_attrs *attrs = attrs_of(source);
  const int64_t x_height = source->node->inputs[TENON_INPUT_X]->type.shape[1];
  const int64_t w_height = source->node->inputs[TENON_INPUT_W]->type.shape[1];
  const int64_t *y = source->node->outputs[0]->type.shape;
  pixel_line line = {nullptr, band->left, band->left + band->span, source->pitch, rows->zeros};
  if (source->staging == STAGE_BORDERS) line.end -= source->depth / source->a.columns - 1;
  char *borders = rows->staged;
  int64_t at[3];
  locate_window(source, rows->first, at);
  for (int64_t done = 0, windows = 0; done < rows->count; done += windows, at[2] = 0) {
    windows = tenon_min(y[2] - at[2], rows->count - done);
    const char **entries = rows->table + done;
    for (int64_t i = 0; i < w_height; i++) {
      const int64_t row = at[1] * attrs->stride[0] - attrs->pad[0] + i * attrs->dilation[0];
      line.first = row >= 0 && row < x_height
                       ? pixels + (at[0] * x_height + row - band->top) * band->line_bytes
                       : nullptr;
      int64_t column = at[2] * attrs->stride[1] - attrs->pad[1];
      for (int64_t j = 0; j < source->across;
           j++, entries += table_pitch, column += attrs->dilation[1]) {
        point_at_pixels(&line, column, attrs->stride[1], windows, entries);
        if (source->staging == STAGE_BORDERS && line.first != nullptr)
          borders = stage_borders(source, &line, column, windows, entries, borders);
      }
    }
    if (++at[1] < y[1]) continue;
    at[1] = 0;
    at[0]++;
  }
}

// Each part of a long row has a band of its own, as one for both would take in whole lines.
static void find_pixels(const gemm_source *source, const gemm_rows *rows) {
  const int64_t width = source->node->outputs[0]->type.shape[2];
  gemm_rows part = *rows;
  for (int64_t left = rows->count; left > 0; left -= part.count) {
    const bool is_staged = source->staging == STAGE_RUNS;
    part.count =
        is_staged && width > GEMM_MAX_REQUEST ? tenon_min(left, width - part.first % width) : left;
    const gemm_band band = band_of(source, part.first, part.count);
    if (is_staged) stage_band(source, &part, &band);
    point_at_windows(source, &part, rows->count, &band,
                     is_staged ? part.staged : start_of(source, rows));
    if (is_staged) part.staged += (band.bottom - band.top) * band.line_bytes;
    part.first += part.count;
    part.table += part.count;
  }
}

static void stage_entries(const gemm_source *source, const gemm_rows *rows) {
  gemm_matrix tap;
  find_matrix(source, rows, 0, &tap);
  for (int64_t i = 0; i < source->taps * rows->count; i++) {
    if (rows->table[i] == rows->zeros) continue;
    char *to = rows->staged + i * 4 * source->words;
    tap.data = rows->table[i];
    stage(source, rows, &tap, 1, to, 0);
    rows->table[i] = to;
  }
}

void gemm_find_rows(const gemm_source *source, const gemm_rows *rows) {
  if (source->is_empty) {
    fill_entries(rows->table, source->taps * rows->count, rows->zeros, 0);
    return;
  }
  if (source->kind == SOURCE_MATRIX) find_matrix_rows(source, rows);
  if (source->kind == SOURCE_IMAGE) find_pixels(source, rows);
  if (source->kind == SOURCE_TABLE) find_table_rows(source, rows);
  if (source->staging == STAGE_ENTRIES) stage_entries(source, rows);
}

bool gemm_learn_rows(gemm_source *source, int64_t count, const char **table) {
  const char *origin = (const char *)GEMM_KNOWN_ORIGIN;
  if (source->is_empty || source->staging > STAGE_RUNS || source->kind == SOURCE_TABLE ||
      source->panel > 0)
    return false;
  if (source->kind == SOURCE_MATRIX) {
    fill_entries(table, count, origin, source->pitch);
  } else {
    source->band = band_of(source, 0, count);
    point_at_windows(source, &(gemm_rows){.count = count, .table = table}, count, &source->band,
                     origin);
  }
  source->known_rows = count;
  source->known_table = table;
  for (int64_t i = 0; i < source->taps * count; i++) source->has_zero_rows |= table[i] == nullptr;
  return true;
}

void gemm_stage_known_rows(const gemm_source *source, const tenon_call *call, const char *zeros,
                           char *staged) {
  gemm_rows rows = {call, .count = source->known_rows, .zeros = zeros};
  rows.staged = staged;
  if (source->kind == SOURCE_MATRIX) {
    stage_matrix(source, &rows);
  } else {
    stage_band(source, &rows, &source->band);
  }
}

void gemm_move_known_table(const gemm_source *source, const char *origin, const char *zeros,
                           const char **table) {
  const char *const *known = source->known_table;
  for (int64_t i = source->taps * source->known_rows - 1; i >= 0; i--)
    table[i] = known[i] == nullptr ? zeros : origin + ((uintptr_t)known[i] - GEMM_KNOWN_ORIGIN);
}
