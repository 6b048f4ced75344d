// Functions of many nodes: the passes, the memory plan, and running them.
#include "testing.h"

static const tenon_clamp_attrs relu = {{0, INFINITY}};

static void constants_fold_and_dead_nodes_go(void **state) {
  sketch s = start_sketch();
  const tenon_value *x = placeholder(&s, "x", F32(1, 2));
  const tenon_value *half = constant(&s, F32(2, 2), FLOATS(1, -2, 3, 4));
  const tenon_value *sum = node(&s, "add", nullptr, VALUES(half, half));
  const tenon_value *w = node(&s, "clamp", &relu, VALUES(sum));
  const tenon_value *unused = placeholder(&s, "unused", F32(3));
  node(&s, "clamp", &relu, VALUES(unused));
  output(&s, "y", node(&s, "fully_connected", nullptr, VALUES(x, w)));
  for (tenon_backend **backend = backends; *backend != nullptr; backend++) {
    tenon_executable *executable = compile(&s, *backend, nullptr);
    assert_int_equal(step_count(executable), 1);
    float y[2];
    OK(try_run(executable, PORTS({"x", FLOATS(1, 10)}, {"y", y})));
    assert_floats(y, FLOATS(62, 80), 2, 0);
    tenon_executable_destroy(executable);
  }
  tenon_module_destroy(s.module);
}

static void bias_residual_and_clamp_fuse_unless_a_value_is_shared(void **state) {
  sketch s = start_sketch();
  const tenon_value *x = placeholder(&s, "x", F32(1, 2));
  const tenon_value *w = constant(&s, F32(2, 2), FLOATS(1, 2, 3, -4));
  const tenon_value *bias = constant(&s, F32(2), FLOATS(10, 1));
  const tenon_value *product = node(&s, "fully_connected", nullptr, VALUES(x, w));
  const tenon_value *biased = node(&s, "add", nullptr, VALUES(product, bias));
  const tenon_value *sum = node(&s, "add", nullptr, VALUES(x, biased));
  output(&s, "y", node(&s, "clamp", &relu, VALUES(sum)));
  for (int32_t shared = 0; shared < 2; shared++) {
    if (shared) output(&s, "biased", biased);
    for (tenon_backend **backend = backends; *backend != nullptr; backend++) {
      tenon_executable *executable = compile(&s, *backend, nullptr);
      assert_int_equal(step_count(executable), shared ? 2 : 1);
      float y[2];
      float between[2] = {17, -5};
      OK(try_run(executable, PORTS({"x", FLOATS(1, 2)}, {"y", y}, {"biased", between})));
      assert_floats(y, FLOATS(18, 0), 2, 0);
      assert_floats(between, FLOATS(17, -5), 2, 0);
      tenon_executable_destroy(executable);
    }
  }
  tenon_module_destroy(s.module);
}

static void an_output_may_be_an_input_a_constant_or_named_twice(void **state) {
  sketch s = start_sketch();
  const tenon_value *x = placeholder(&s, "x", F32(2));
  const tenon_value *sum = node(&s, "add", nullptr, VALUES(x, x));
  output(&s, "a", x);
  output(&s, "b", constant(&s, F32(2), FLOATS(7, 8)));
  output(&s, "c", sum);
  output(&s, "d", sum);
  for (tenon_backend **backend = backends; *backend != nullptr; backend++) {
    float y[8] = {};
    evaluate(&s, *backend,
             PORTS({"x", FLOATS(1, 2)}, {"a", y}, {"b", y + 2}, {"c", y + 4}, {"d", y + 6}));
    assert_floats(y, FLOATS(1, 2, 7, 8, 2, 4, 2, 4), 8, 0);
  }
  tenon_module_destroy(s.module);
}

static void an_old_result_in_host_memory_is_read(void **state) {
  sketch s = start_sketch();
  const tenon_reduce_attrs attrs = {{1, {1}}, .alpha = 2, .beta = 10};
  const tenon_value *x = placeholder(&s, "x", F32(2, 2));
  output(&s, "y", node(&s, "reduce", &attrs, VALUES(x)));
  for (tenon_backend **backend = backends; *backend != nullptr; backend++) {
    float y[2] = {1, 2};
    evaluate(&s, *backend, PORTS({"x", FLOATS(1, 2, 4, 3)}, {"y", y}));
    assert_floats(y, FLOATS(14, 28), 2, 0);
  }
  tenon_module_destroy(s.module);
}

static void a_long_chain_needs_two_buffers(void **state) {
  enum { LENGTH = 20000, SIZE = 256 };
  sketch s = start_sketch();
  const tenon_value *x = placeholder(&s, "x", F32(SIZE));
  const tenon_value *sum = x;
  for (int32_t i = 1; i < LENGTH; i++) sum = node(&s, "add", nullptr, VALUES(sum, x));
  output(&s, "y", sum);
  tenon_executable *executable = compile(&s, backends[1], nullptr);
  tenon_module_destroy(s.module);
  assert_int_equal(tenon_executable_arena_bytes(executable), sizeof(float) * 2 * SIZE);
  const float ones[SIZE] = {[SIZE - 1] = 1};
  float y[SIZE];
  OK(try_run(executable, PORTS({"x", ones}, {"y", y})));
  assert_floats(y + SIZE - 2, FLOATS(0, LENGTH), 2, 0);
  tenon_executable_destroy(executable);
}

enum { ROWS = 7, MAX_WIDTH = 48, NODES = 24, OUTPUTS = 3 };

static int64_t width_of(const tenon_value *value) {
  return tenon_value_tensor(value)->type.shape[1];
}

static const tenon_value *random_constant(const sketch *s, const tenon_type *type) {
  float *values = random_floats((int64_t)MAX_WIDTH * MAX_WIDTH, 1);
  const tenon_value *made = constant(s, type, values);
  free(values);
  return made;
}

// Whole numbers stay small enough to be exact, since a value is clamped once it could grow large.
static const tenon_value *add_random_node(sketch *s, const tenon_value *a, const tenon_value *b,
                                          double *reach) {
  const int64_t width = width_of(a);
  const int64_t choice = *reach > 1e5 ? 0 : random_below(6);
  if (choice == 0) {
    *reach = 9;
    return node(s, "clamp", &(tenon_clamp_attrs){{(double)-random_below(9), 9}}, VALUES(a));
  }
  *reach *= choice > 3 ? (double)width + 1 : 2;
  if (choice == 1 && width + width_of(b) <= MAX_WIDTH)
    return node(s, "concat", &(tenon_concat_attrs){1}, VALUES(a, b));
  if (choice <= 3) {
    const tenon_value *addend = width_of(b) == width ? b : random_constant(s, F32(width));
    return node(s, "add", nullptr, VALUES(a, addend));
  }
  const int64_t n = 6 * (1 + random_below(3));
  const tenon_value *w = random_constant(s, F32(width, n));
  const tenon_value *bias = choice == 4 ? random_constant(s, F32(n)) : nullptr;
  return node(s, "fully_connected", nullptr, VALUES(a, w, bias));
}

static sketch random_function(void) {
  sketch s = start_sketch();
  const tenon_value *values[NODES] = {placeholder(&s, "x", F32(ROWS, 12)),
                                      random_constant(&s, F32(ROWS, 12))};
  double reaches[NODES] = {3, 1};
  for (int32_t i = 2; i < NODES; i++) {
    const int64_t a = random_below(3) > 0 ? i - 1 : random_below(i);
    const int64_t b = random_below(i);
    reaches[i] = fmax(reaches[a], reaches[b]);
    values[i] = add_random_node(&s, values[a], values[b], &reaches[i]);
  }
  output(&s, "0", values[NODES - 1]);
  output(&s, "1", values[random_below(NODES)]);
  output(&s, "2", values[random_below(NODES)]);
  return s;
}

typedef struct results {
  float values[OUTPUTS][ROWS * MAX_WIDTH];
} results;

static tenon_status run_random(const tenon_executable *executable, const float *x, results *out) {
  return try_run(executable, PORTS({"x", x}, {"0", out->values[0]}, {"1", out->values[1]},
                                   {"2", out->values[2]}));
}

static void random_functions_match_their_unoptimised_form(void **state) {
  int64_t steps_saved = 0;
  for (int32_t round = 0; round < 150; round++) {
    const sketch s = random_function();
    float *x = random_floats(INT64_C(12) * ROWS, 3);
    results wanted = {{{0}}};
    tenon_executable *plain = nullptr;
    OK(tenon_compile(
        s.function, backends[0],
        &(tenon_compile_options){TENON_SIZED(tenon_compile_options), .unoptimized = true}, &plain));
    OK(run_random(plain, x, &wanted));
    for (tenon_backend **backend = backends; *backend != nullptr; backend++) {
      // A device builds a program for nearly each function.
      if (backend - backends >= 2 && round >= 40) continue;
      results got = {{{0}}};
      tenon_executable *executable = compile(&s, *backend, nullptr);
      OK(run_random(executable, x, &got));
      for (int32_t i = 0; i < OUTPUTS; i++)
        assert_floats(got.values[i], wanted.values[i], (int64_t)ROWS * MAX_WIDTH, 0);
      steps_saved += step_count(plain) - step_count(executable);
      tenon_executable_destroy(executable);
    }
    tenon_executable_destroy(plain);
    tenon_module_destroy(s.module);
    free(x);
  }
  assert_true(steps_saved > 300);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(constants_fold_and_dead_nodes_go),
      cmocka_unit_test(bias_residual_and_clamp_fuse_unless_a_value_is_shared),
      cmocka_unit_test(an_output_may_be_an_input_a_constant_or_named_twice),
      cmocka_unit_test(an_old_result_in_host_memory_is_read),
      cmocka_unit_test(a_long_chain_needs_two_buffers),
      cmocka_unit_test(random_functions_match_their_unoptimised_form)};
  return cmocka_run_group_tests(tests, open_backends, close_backends);
}
