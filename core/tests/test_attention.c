// The pass that makes attention nodes, on the ways in which exporters spell them.
#include "testing.h"

enum { HEADS = 3, M = 5, N = 7, DEPTH = 4, MOST = 2 * HEADS * N * N };

static const tenon_value *reshape(sketch *s, const tenon_value *x, tenon_list shape) {
  return node(s, "reshape", &(tenon_shape_attrs){shape}, VALUES(x));
}

static const tenon_value *with_number(sketch *s, tenon_fn fn, const tenon_value *x, float number) {
  return node(s, "elementwise", &(tenon_elementwise_attrs){fn, 1, 1},
              VALUES(x, constant(s, &(tenon_type){TENON_F32}, &number)));
}

static const tenon_value *transpose(sketch *s, const tenon_value *x, tenon_list order) {
  return node(s, "transpose", &(tenon_transpose_attrs){order}, VALUES(x));
}

static const tenon_list swap = {4, {0, 2, 1, 3}};

typedef enum flaw { NONE, OTHER_ORDER, SCORES_ARE_READ, LOGARITHM, OTHER_AXIS } flaw;

typedef struct spelling {
  int64_t batch;
  tenon_type mask;  // rank 0 for none
  bool has_constant_mask, scales_q, has_heads_first;
  flaw flaw;
  int64_t steps;
} spelling;

static const tenon_value *operand(sketch *s, const spelling *how, const char *name, int64_t rows) {
  const tenon_value *x = placeholder(s, name, F32(how->batch, rows, HEADS, DEPTH));
  if (how->scales_q && name[0] == 'q') x = with_number(s, TENON_FN_MUL, x, 3);
  if (!how->has_heads_first)
    x = transpose(s, x, how->flaw == OTHER_ORDER ? (tenon_list){4, {2, 0, 1, 3}} : swap);
  return reshape(s, x, (tenon_list){3, {how->batch * HEADS, rows, DEPTH}});
}

static sketch spell(const spelling *how, const float *mask) {
  sketch s = start_sketch();
  const tenon_value *q = operand(&s, how, "q", M);
  const tenon_value *y = operand(&s, how, "k", N);
  y = node(&s, "matmul", &(tenon_matmul_attrs){.transpose_b = true}, VALUES(q, y));
  y = with_number(&s, TENON_FN_DIV, reshape(&s, y, (tenon_list){4, {how->batch, HEADS, M, N}}), 2);
  const tenon_value *given = placeholder(&s, "mask", &how->mask);
  if (how->has_constant_mask) given = constant(&s, &how->mask, mask);
  if (how->mask.rank > 0) y = node(&s, "add", nullptr, VALUES(given, y));
  if (how->flaw == SCORES_ARE_READ) output(&s, "scores", y);
  y = node(&s, "softmax",
           &(tenon_softmax_attrs){how->flaw == OTHER_AXIS ? 2 : -1, how->flaw == LOGARITHM},
           VALUES(y));
  y = reshape(&s, y, (tenon_list){3, {how->batch * HEADS, M, N}});
  const tenon_value *v = operand(&s, how, "v", N);
  y = reshape(&s, node(&s, "matmul", nullptr, VALUES(y, v)),
              (tenon_list){4, {how->batch, HEADS, M, DEPTH}});
  output(&s, "y", how->has_heads_first ? y : transpose(&s, y, swap));
  return s;
}

static int64_t run(const sketch *s, tenon_backend *backend, bool unoptimized, const float *inputs,
                   float *y) {
  const tenon_compile_options options = {TENON_SIZED(tenon_compile_options),
                                         .unoptimized = unoptimized};
  tenon_executable *executable = nullptr;
  OK(tenon_compile(s->function, backend, &options, &executable));
  float scores[MOST];
  port_data ports[7] = {{nullptr}};
  const tenon_port_info *port = nullptr;
  for (int64_t i = 0; (port = tenon_executable_port(executable, i)) != nullptr; i++) {
    float *own = port->name[0] == 'y' ? y : scores;
    ports[i] = (port_data){port->name, port->is_output ? own : inputs + i * MOST};
  }
  OK(try_run(executable, ports));
  const int64_t steps = step_count(executable);
  tenon_executable_destroy(executable);
  return steps;
}

static void a_spelling_gives_what_its_nodes_do_in_so_many_steps(void **state) {
  const spelling spellings[] = {
      {2, .steps = 1},
      {1, *F32(N), .steps = 1},
      {2, *F32(2, 1, 1, N), .scales_q = true, .steps = 1},
      {2, *F32(HEADS, M, N), .has_constant_mask = true, .steps = 1},
      {2, *F32(2, HEADS, M, 1), .steps = 1},
      {2, *F32(2, 1, M, N), .has_heads_first = true, .steps = 1},
      {2, *F32(M, N), .has_heads_first = true, .scales_q = true, .steps = 1},
      {2, *F32(2, 1, 1, N), .flaw = OTHER_ORDER, .steps = 4},
      {2, *F32(N), .flaw = SCORES_ARE_READ, .steps = 8},
      {2, *F32(N), .flaw = LOGARITHM, .steps = 8},
      {2, *F32(N), .flaw = OTHER_AXIS, .steps = 8},
  };
  float *inputs = random_floats(INT64_C(6) * MOST, 0);
  for (const spelling *how = spellings; how < spellings + TENON_COUNT(spellings); how++) {
    const sketch s = spell(how, inputs);
    float wanted[MOST];
    (void)run(&s, backends[0], true, inputs, wanted);
    for (int32_t i = 0; i < 2; i++) {
      float got[MOST];
      assert_int_equal(run(&s, backends[i], false, inputs, got), how->steps);
      assert_floats(got, wanted, how->batch * HEADS * M * DEPTH, 1e-5);
    }
    tenon_module_destroy(s.module);
  }
  free(inputs);
}

static void quantizing_leaves_it_in_f32(void **state) {
  float *inputs = random_floats(INT64_C(6) * MOST, 0);
  sketch s = spell(&(spelling){2}, nullptr);
  float wanted[MOST];
  float got[MOST];
  (void)run(&s, backends[0], true, inputs, wanted);
  tenon_profile *profile = nullptr;
  OK(tenon_profile_create(s.function, backends[0], &profile));
  for (int32_t i = 0; i < 3; i++) {
    OK(tenon_bind_input(tenon_profile_context(profile), TENON_NAMES("q", "k", "v")[i], inputs,
                        sizeof(float) * 2 * HEADS * DEPTH * (i == 0 ? M : N)));
  }
  OK(tenon_profile_run(profile));
  const tenon_convert_options options = {TENON_SIZED(tenon_convert_options), TENON_QC8, profile};
  OK(tenon_function_convert(s.function, &options, &s.function));
  assert_int_equal(run(&s, backends[0], false, inputs, got), 1);
  assert_floats(got, wanted, INT64_C(2) * HEADS * M * DEPTH, 1e-5);
  tenon_profile_destroy(profile);
  tenon_module_destroy(s.module);
  free(inputs);
}

static void operands_must_fit(void **state) {
  sketch s = start_sketch();
  const tenon_value *q = placeholder(&s, "q", F32(1, 2, 3, 4));
  const tenon_value *other = placeholder(&s, "other", F32(1, 2, 5, 4));
  FAILS(try_node(&s, "attention", nullptr, VALUES(q, q, other)), TENON_INVALID,
        "v is f32[1,2,5,4], but must be f32[1,2,3,4]");
  FAILS(try_node(&s, "attention", &(tenon_attention_attrs){1, .swap_k = true}, VALUES(q, q, q)),
        TENON_INVALID, "k is f32[1,2,3,4], but must be f32[1,2,2,4]");
  FAILS(try_node(&s, "attention", nullptr, VALUES(q, other, other, q)), TENON_INVALID,
        "does not broadcast to f32[1,2,3,5]");
  tenon_module_destroy(s.module);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_spelling_gives_what_its_nodes_do_in_so_many_steps),
      cmocka_unit_test(quantizing_leaves_it_in_f32), cmocka_unit_test(operands_must_fit)};
  return cmocka_run_group_tests(tests, open_backends, close_backends);
}
