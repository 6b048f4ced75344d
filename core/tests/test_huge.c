// Tensors of more than 2^31 elements, on cpu or on the backend that is named.
#include "testing.h"

#define LONG_SIDE ((INT64_C(1) << 31) + 4099)

static tenon_backend *backend;

static void *zeros(int64_t bytes) {
  void *memory = calloc(bytes, 1);
  if (memory == nullptr) abort();
  return memory;
}

static void concat_gives_the_last_element(void **state) {
  int8_t *x = zeros(LONG_SIDE);
  int8_t *y = zeros(LONG_SIDE + 3);
  x[LONG_SIDE - 1] = 42;
  sketch s = start_sketch();
  const tenon_value *parts[] = {constant(&s, TYPE(TENON_I8, 2), (const int8_t[]){1, 2}),
                                placeholder(&s, "x", TYPE(TENON_I8, LONG_SIDE)),
                                constant(&s, TYPE(TENON_I8, 1), (const int8_t[]){7})};
  output(&s, "y", node(&s, "concat", nullptr, parts, 3));
  evaluate(&s, backend, PORTS({"x", x}, {"y", y}));
  assert_memory_equal(y, ((const int8_t[]){1, 2, 0}), 3);
  assert_memory_equal(y + LONG_SIDE, ((const int8_t[]){0, 42, 7}), 3);
  tenon_module_destroy(s.module);
  free(x);
  free(y);
}

static void reduce_finds_the_last_element(void **state) {
  const int64_t rows = LONG_SIDE / 64;
  int8_t *x = zeros(LONG_SIDE);
  x[LONG_SIDE - 1] = 42;
  x[rows * 64 - 1] = 9;
  sketch s = start_sketch();
  const tenon_reduce_attrs attrs = {{1, {0}}, .index = true, .alpha = 1};
  const tenon_value *inputs[] = {placeholder(&s, "line", TYPE(TENON_I8, LONG_SIDE)),
                                 placeholder(&s, "matrix", TYPE(TENON_I8, rows, 64))};
  output(&s, "y", node(&s, "reduce", &attrs, VALUES(inputs[0])));
  output(&s, "index", s.results[1]);
  output(&s, "column_y", node(&s, "reduce", &attrs, VALUES(inputs[1])));
  output(&s, "column_index", s.results[1]);
  int8_t y[65] = {};
  int64_t index = 0;
  int32_t column_index[64] = {};
  evaluate(&s, backend,
           PORTS({"line", x}, {"matrix", x}, {"y", y}, {"index", &index}, {"column_y", y + 1},
                 {"column_index", column_index}));
  assert_true(y[0] == 42 && index == LONG_SIDE - 1);
  assert_true(y[64] == 9 && column_index[63] == rows - 1 && column_index[62] == 0);
  tenon_module_destroy(s.module);
  free(x);
}

static void sparse_lengths_sum_reads_the_last_row(void **state) {
  enum { DIM = 120, WIDTH = DIM + 8 };
  const int64_t rows = LONG_SIDE / WIDTH;
  uint8_t *table = zeros(rows * WIDTH);
  table[rows * WIDTH - 9] = 21;
  memcpy(table + rows * WIDTH - 8, FLOATS(2, 0.5F), 8);
  sketch s = start_sketch();
  const tenon_value *inputs[] = {nullptr, placeholder(&s, "indices", TYPE(TENON_I64, 2)),
                                 constant(&s, TYPE(TENON_I32, 1), &(int32_t){2}),
                                 constant(&s, F32(2), FLOATS(1, 10))};
  OK(tenon_module_borrow_constant(s.module, TYPE(TENON_U8, rows, WIDTH), table, rows * WIDTH,
                                  &inputs[0]));
  output(&s, "y",
         node(&s, "sparse_lengths_sum", &(tenon_sparse_lengths_sum_attrs){TENON_TABLE_FUSED},
              inputs, 4));
  float y[DIM];
  evaluate(&s, backend, PORTS({"indices", (const int64_t[]){0, rows - 1}}, {"y", y}));
  assert_floats(y + DIM - 2, FLOATS(5, 425), 2, 0);
  tenon_module_destroy(s.module);
  free(table);
}

static void pooling_has_64_bit_indices(void **state) {
  enum { CHANNELS = 19, SIDE = 10640, OUTPUTS = 4 * CHANNELS };
  const int64_t size = (int64_t)SIDE * SIDE * CHANNELS;
  const tenon_pool_attrs attrs = {
      {2, 2}, {SIDE - 2, SIDE - 2}, {0}, {1, 1}, {1, SIDE, SIDE, CHANNELS}};
  int8_t *x = zeros(size);
  int8_t *dx = zeros(size);
  x[size - 1] = 42;
  sketch s = start_sketch();
  const tenon_value *image = placeholder(&s, "x", TYPE(TENON_I8, 1, SIDE, SIDE, CHANNELS));
  const tenon_value *pooled[] = {node(&s, "max_pool2d", &attrs, VALUES(image)), nullptr};
  pooled[1] = s.results[1];
  output(&s, "index", pooled[1]);
  output(&s, "dx", node(&s, "max_pool2d_grad", &attrs, pooled, 2));
  int64_t index[OUTPUTS] = {};
  evaluate(&s, backend, PORTS({"x", x}, {"index", index}, {"dx", dx}));
  assert_true(index[OUTPUTS - 1] == size - 1 &&
              index[OUTPUTS - 2] == size - 2 - (int64_t)(SIDE + 1) * CHANNELS);
  assert_true(memcmp(dx, x, size) == 0);
  tenon_module_destroy(s.module);
  free(x);
  free(dx);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(concat_gives_the_last_element),
                                     cmocka_unit_test(reduce_finds_the_last_element),
                                     cmocka_unit_test(sparse_lengths_sum_reads_the_last_row),
                                     cmocka_unit_test(pooling_has_64_bit_indices)};
  OK(tenon_backend_open(argc > 1 ? argv[1] : "cpu", nullptr, &backend));
  const int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
  tenon_backend_close(backend);
  return failures;
}
