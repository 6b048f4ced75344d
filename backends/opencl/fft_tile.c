#include "fft_tile.h"

// Local memory serves this many bytes at once.
enum { BANK_BYTES = 128, WARP = 32 };
// A tile of lines grows no further than this, so that a compute unit holds several.
enum { FEWEST_VALUES = 256, USUAL_TILE_BYTES = 32 << 10 };

int64_t tile_room(const tile_limits *limits) {
  return limits->local_bytes / limits->value_bytes * 7 / 8;
}

static int64_t stride_bytes(const fft_pass *pass, const tile_limits *limits, int32_t side,
                            int32_t source) {
  return pass->sides[side].strides[source] * limits->value_bytes / 2;
}

static int64_t nearest_stride(const fft_pass *pass, int32_t source) {
  return tenon_min(pass->sides[FFT_FROM].strides[source], pass->sides[FFT_TO].strides[source]);
}

// Sorts the indices from 0 to `count` by their keys, and keeps the order of equal ones.
static void sort_by(const int64_t *keys, int32_t count, int32_t *order) {
  for (int32_t i = 0; i < count; i++) {
    int32_t at = i;
    for (; at > 0 && keys[order[at - 1]] > keys[i]; at--) order[at] = order[at - 1];
    order[at] = i;
  }
}

// The dimensions that have a second position, the nearest in memory first.
static int32_t list_dims(const fft_pass *pass, tile_dim *dims) {
  int64_t keys[FFT_DIMS];
  int32_t order[FFT_DIMS];
  for (int32_t source = 0; source < FFT_DIMS; source++) keys[source] = nearest_stride(pass, source);
  sort_by(keys, FFT_DIMS, order);
  int32_t count = 0;
  for (const int32_t *source = order; source < order + FFT_DIMS; source++) {
    const int64_t length = pass->shape[*source];
    const bool is_axis = (pass->axes & fft_axis_bit(*source)) != 0;
    tile_dim *last = count > 0 ? &dims[count - 1] : nullptr;
    if (length == 1) continue;
    if (last != nullptr && !is_axis && !last->is_axis && *source != pass->along &&
        last->source != pass->along && fft_continues(pass, *source, last->source, last->length)) {
      last->length *= length;
    } else {
      dims[count++] = (tile_dim){*source, is_axis, length, is_axis ? length : 1};
    }
  }
  return count;
}

// A tile grows until its rows fill sectors, and then while there are enough tiles for the device.
static void choose_extents(const fft_pass *pass, const tile_limits *limits, int64_t tiles,
                           fft_tile *tile) {
  tile_dim dims[FFT_DIMS];
  tile->dim_count = list_dims(pass, dims);
  int64_t total = 1;
  tile->size = tile->groups = 1;
  for (const tile_dim *dim = dims; dim < dims + tile->dim_count; dim++) {
    total *= dim->length;
    tile->size *= dim->extent;
  }
  const int64_t share = total / tiles;
  const int64_t wanted =
      tenon_max(tenon_min(share, USUAL_TILE_BYTES / limits->value_bytes), FEWEST_VALUES);
  const int64_t row_bytes =
      share * limits->value_bytes > USUAL_TILE_BYTES / 2 ? 4 * SECTOR_BYTES : SECTOR_BYTES;
  for (tile_dim *dim = dims; dim < dims + tile->dim_count; dim++) {
    if (dim->is_axis) continue;
    const int64_t stride =
        tenon_max(nearest_stride(pass, dim->source), 1) * limits->value_bytes / 2;
    while (dim->extent < dim->length && 2 * dim->extent * tile->size <= tile_room(limits) &&
           (2 * dim->extent * tile->size <= wanted || dim->extent * stride < row_bytes))
      dim->extent = tenon_min(2 * dim->extent, dim->length);
    tile->size *= dim->extent;
    tile->groups *= tenon_ceil_div(dim->length, dim->extent);
  }
  int32_t count = 0;
  for (int32_t outside = 0; outside < 2; outside++) {
    for (const tile_dim *dim = dims; dim < dims + tile->dim_count; dim++) {
      if ((dim->extent == 1) == outside) tile->dims[count++] = *dim;
    }
  }
}

static int64_t digit_bytes(const fft_pass *pass, const tile_limits *limits, const fft_tile *tile,
                           int32_t side, const tile_digit *digit) {
  return stride_bytes(pass, limits, side, tile->dims[digit->dim].source) *
         (side == FFT_TO ? digit->out_weight : digit->in_weight);
}

static void list_digits(const fft_pass *pass, const tile_limits *limits, int32_t largest,
                        fft_tile *tile) {
  tile_digit digits[TILE_MAX_DIGITS];
  int64_t keys[TILE_MAX_DIGITS] = {};
  int32_t count = 0;
  for (int32_t dim = 0; dim < tile->dim_count && tile->dims[dim].extent > 1; dim++) {
    const int32_t extent = (int32_t)tile->dims[dim].extent;
    const fft_radices radices =
        tile->dims[dim].is_axis ? fft_choose_radices(extent, largest) : (fft_radices){1, {extent}};
    for (int32_t i = 0, done = 1; i < radices.count; done *= radices.values[i++], count++) {
      digits[count] = (tile_digit){radices.values[i], dim, extent / done / radices.values[i], done};
      keys[count] = digit_bytes(pass, limits, tile, FFT_FROM, &digits[count]);
    }
  }
  int32_t order[TILE_MAX_DIGITS];
  sort_by(keys, count, order);
  for (int32_t i = 0; i < count; i++) {
    tile->digits[i] = digits[order[i]];
    keys[i] = digit_bytes(pass, limits, tile, FFT_TO, &tile->digits[i]);
  }
  sort_by(keys, count, tile->store_order);
  tile->digits[count] = (tile_digit){1, 0, 1, 1};
  tile->digit_count = count;
}

// The bytes side by side that neighbouring work-items reach in a stage along the digit `staged`.
static int64_t run_bytes(const fft_pass *pass, const tile_limits *limits, const fft_tile *tile,
                         int32_t side, int32_t staged) {
  int64_t run = limits->value_bytes / (pass->sides[side].form == FFT_INTERLEAVED ? 1 : 2);
  for (int32_t i = 0; i < tile->digit_count; i++) {
    const int32_t digit = side == FFT_TO ? tile->store_order[i] : i;
    if (digit == staged || digit_bytes(pass, limits, tile, side, &tile->digits[digit]) != run)
      break;
    run *= tile->digits[digit].radix;
  }
  return run;
}

// The digit that the first or the last stage is best off with: of an axis's most significant ones,
// or of its least. Where that would split sectors, a stage that only copies comes first or last.
static int32_t outermost_digit(const fft_pass *pass, const tile_limits *limits,
                               const fft_tile *tile, int32_t side, int32_t taken) {
  const int32_t copy = tile->digit_count;
  const int64_t enough = tenon_min(run_bytes(pass, limits, tile, side, copy), SECTOR_BYTES);
  for (int32_t i = copy - 1; i >= 0; i--) {
    const int32_t index = side == FFT_TO ? tile->store_order[i] : i;
    const tile_digit *digit = &tile->digits[index];
    if (index != taken && tile->dims[digit->dim].is_axis &&
        (side == FFT_TO ? digit->in_weight : digit->out_weight) == 1 &&
        run_bytes(pass, limits, tile, side, index) >= enough)
      return index;
  }
  return copy;
}

static void order_stages(const fft_pass *pass, const tile_limits *limits, fft_tile *tile) {
  const int32_t copy = tile->digit_count;
  const int32_t first = outermost_digit(pass, limits, tile, FFT_FROM, -1);
  const int32_t last = outermost_digit(pass, limits, tile, FFT_TO, first);
  tile->stages[tile->stage_count++] = first;
  int64_t keys[TILE_MAX_DIGITS];
  int32_t order[TILE_MAX_DIGITS];
  bool keeps_order = true;
  for (int32_t i = 0; i < copy; i++) {
    keys[i] = tile->digits[i].out_weight;
    keeps_order &= tile->store_order[i] == i;
  }
  sort_by(keys, copy, order);
  for (const int32_t *index = order; index < order + copy; index++) {
    if (*index != first && *index != last && tile->dims[tile->digits[*index].dim].is_axis)
      tile->stages[tile->stage_count++] = *index;
  }
  // A lone butterfly needs no local memory, if it can store as well as it loads.
  if (tile->stage_count > 1 || last != copy || !keeps_order ||
      (first != copy && outermost_digit(pass, limits, tile, FFT_TO, -1) != first))
    tile->stages[tile->stage_count++] = last;
  tile->run_bytes = tenon_min(run_bytes(pass, limits, tile, FFT_FROM, copy),
                              run_bytes(pass, limits, tile, FFT_TO, copy));
}

static void choose_group_size(const tile_limits *limits, bool is_sparing, fft_tile *tile) {
  int64_t smallest = FFT_MAX_RADIX;
  int64_t largest = 1;
  for (int32_t i = 0; i < tile->stage_count; i++) {
    const int64_t radix = tile->digits[tile->stages[i]].radix;
    smallest = tenon_min(smallest, tenon_max(radix, 4));
    largest = tenon_max(largest, radix);
  }
  const int64_t each = is_sparing ? tenon_max(largest, 8) : smallest;
  // The work-items of a group share the registers of one compute unit.
  const int64_t bytes = largest * limits->value_bytes;
  const int64_t most =
      tenon_min(limits->group_size, bytes <= 128 ? 1024 : (bytes <= 256 ? 512 : 256));
  tile->most_items = most;
  const int64_t butterflies = tenon_ceil_div(tile->size, each);
  const int64_t rounds = tenon_ceil_div(butterflies, most);
  tile->group_size = tenon_min(tenon_round_up(tenon_ceil_div(butterflies, rounds), WARP), most);
}

void tile_choose(const fft_pass *pass, const tile_limits *limits, tile_choice choice,
                 fft_tile *out_tile) {
  *out_tile = (fft_tile){.dim_count = 0};
  choose_extents(pass, limits, choice.tiles, out_tile);
  list_digits(pass, limits, choice.radix, out_tile);
  order_stages(pass, limits, out_tile);
  choose_group_size(limits, choice.is_sparing, out_tile);
  out_tile->slots = out_tile->stage_count > 1 ? out_tile->size : 1;
}

// `padded` has a bit for each digit that one slot of padding follows.
static int64_t set_pitches(fft_tile *tile, uint32_t padded) {
  int32_t pitch = 1;
  for (int32_t i = 0; i < tile->digit_count; i++) {
    tile->digits[i].pitch = pitch;
    pitch = pitch * tile->digits[i].radix + (int32_t)(padded >> i & 1);
  }
  return pitch;
}

// The turns that the first work-items of every stage need at the banks.
static int64_t count_turns(const fft_tile *tile, int32_t banks) {
  int64_t turns = 0;
  for (int32_t stage = 0; stage < tile->stage_count; stage++) {
    const bool is_last = stage == tile->stage_count - 1;
    const int32_t staged = tile->stages[stage];
    for (int32_t first = 0; first < 2 * WARP; first += banks) {
      int32_t users[BANK_BYTES] = {};
      int64_t most = 0;
      for (int32_t item = first; item < first + banks; item++) {
        int32_t slot = 0;
        int32_t rest = item;
        for (int32_t i = 0; i < tile->digit_count; i++) {
          const int32_t digit = is_last ? tile->store_order[i] : i;
          if (digit == staged) continue;
          slot += rest % tile->digits[digit].radix * tile->digits[digit].pitch;
          rest /= tile->digits[digit].radix;
        }
        if (rest == 0) most = tenon_max(most, ++users[slot % banks]);
      }
      turns += most * (stage == 0 || is_last ? 1 : 2);
    }
  }
  return turns;
}

void tile_pad(const tile_limits *limits, fft_tile *tile) {
  if (tile->stage_count == 1) return;
  uint32_t best = 0;
  int64_t least = INT64_MAX;
  for (uint32_t padded = 0; padded < UINT32_C(1) << tenon_min(tile->digit_count - 1, 5); padded++) {
    const int64_t slots = set_pitches(tile, padded);
    if (slots * limits->value_bytes > limits->local_bytes) continue;
    // An eighth more memory is worth a tenth fewer turns.
    const int64_t cost =
        count_turns(tile, BANK_BYTES / (int32_t)limits->value_bytes) * (4 * slots + tile->size);
    if (cost < least) best = padded;
    least = tenon_min(least, cost);
  }
  tile->slots = set_pitches(tile, best);
}
