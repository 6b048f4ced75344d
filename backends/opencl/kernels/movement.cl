// gather, and the strided copy under slice, transpose, expand, reshape and pad.

// Adds the offsets of a position among the axes from `first` on.
INLINE void step_to(const copy_params *p, int first, index_t rest, index_t *from, index_t *to) {
  UNROLL for (int axis = first; axis < 8; axis++) {
    if (axis < p->rows.rank) {
      const index_t place = split_off(&rest, p->rows.sizes[axis]);
      *from += place * (index_t)p->from[axis];
      *to += place * (index_t)p->to[axis];
    }
  }
}

typedef struct {
  long x, y;
} copy_rows_places;

// Four neighbours along the first axis to a work-item.
kernel void copy_rows(copy_params p, copy_rows_places places, BUFFERS) {
  index_t rest = get_global_id(0);
  if (rest >= p.rows.items) return;
  const index_t column = 4 * split_off(&rest, p.rows.sizes[0]), count = p.rows.width - column;
  const index_t from_step = p.from[0], to_step = p.to[0];
  index_t from = p.starts[0] + column * from_step, to = p.starts[1] + column * to_step;
  step_to(&p, 1, rest, &from, &to);
  store_apart(POINTER(raw, y) + to, to_step, count,
              load_apart(POINTER(raw, x) + from, from_step, count));
}

typedef struct {
  long x, y;
} copy_tiles_places;

// A work-group reads a tile along the second axis, and writes it along the first.
kernel void copy_tiles(copy_params p, copy_tiles_places places, BUFFERS) {
  local raw tile[COPY_TILE][COPY_TILE + 1];
  index_t rest = get_group_id(0);
  const index_t column = COPY_TILE * split_off(&rest, p.rows.sizes[0]);
  const index_t row = COPY_TILE * split_off(&rest, p.rows.sizes[1]);
  const index_t columns = p.rows.width - column, rows = p.height - row;
  index_t from = p.starts[0] + column * p.from[0] + row, to = p.starts[1] + row * p.to[1] + column;
  step_to(&p, 2, rest, &from, &to);
  UNROLL for (int turn = 0; turn < COPY_TILE * COPY_TILE / GROUP; turn++) {
    const uint i = turn * GROUP + get_local_id(0);
    const int slow = i / COPY_TILE, fast = i % COPY_TILE;
    if (slow < columns && fast < rows)
      tile[slow][fast] = POINTER(raw, x)[from + slow * (index_t)p.from[0] + fast];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLL for (int turn = 0; turn < COPY_TILE * COPY_TILE / GROUP; turn++) {
    const uint i = turn * GROUP + get_local_id(0);
    const int slow = i / COPY_TILE, fast = i % COPY_TILE;
    if (slow < rows && fast < columns)
      POINTER(raw, y)[to + slow * (index_t)p.to[1] + fast] = tile[fast][slow];
  }
}

typedef struct {
  long y;
} fill_places;

kernel void fill(fill_params p, fill_places places, BUFFERS) {
  const index_t first = 4 * (index_t)get_global_id(0);
  if (first < p.count) store4(POINTER(raw, y) + first, p.count - first, (raw4)(raw)p.bits);
}

typedef struct {
  long x, indices, y, fault;
} gather_places;

kernel void gather(gather_params p, gather_places places, BUFFERS) {
  index_t rest = get_global_id(0);
  if (rest >= p.items) return;
  const index_t column = 4 * split_off(&rest, p.quads), count = p.width - column;
  global raw *y = POINTER(raw, y) + rest * (index_t)p.width + column;
  const index_t position = split_off(&rest, p.count);
  const long index = p.is_wide ? POINTER(long, indices)[position] : POINTER(int, indices)[position];
  if (index < -p.rows || index >= p.rows) {
    record_fault(POINTER(fault_record, fault), FAULT_ROW, position, index);
    return;
  }
  const index_t row = rest * (index_t)p.rows + (index_t)(index < 0 ? index + p.rows : index);
  store4(y, count, load4(POINTER(raw, x) + row * (index_t)p.width + column, count, 0));
}
