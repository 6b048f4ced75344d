// Fusion of elementwise nodes: into chains, into products and into transforms.
#include <math.h>
#include <stdio.h>

#include "tenon/fft.h"
#include "testing.h"

static const tenon_value *apply(sketch *s, tenon_fn fn, const tenon_value *const *inputs,
                                int32_t count) {
  return node(s, "elementwise", &(tenon_elementwise_attrs){fn, -0.25, 0.5}, inputs, count);
}

static const tenon_value *number(const sketch *s, float value) {
  return constant(s, &(tenon_type){TENON_F32}, &value);
}

static void a_gelu_as_exporters_write_it_is_one_step(void **state) {
  sketch s = start_sketch();
  const tenon_value *x =
      node(&s, "add", nullptr,
           VALUES(placeholder(&s, "x", F32(2, 2)), constant(&s, F32(2), FLOATS(-1, 1))));
  const tenon_value *y = apply(&s, TENON_FN_DIV, VALUES(x, number(&s, (float)M_SQRT2)));
  y = node(&s, "add", nullptr, VALUES(apply(&s, TENON_FN_ERF, VALUES(y)), number(&s, 1)));
  y = apply(&s, TENON_FN_MUL, VALUES(x, y));
  output(&s, "y", apply(&s, TENON_FN_MUL, VALUES(y, number(&s, 0.5F))));
  for (tenon_backend **backend = backends; *backend != nullptr; backend++) {
    tenon_executable *executable = compile(&s, *backend, nullptr);
    assert_int_equal(step_count(executable), 1);
    float got[4];
    OK(try_run(executable, PORTS({"x", FLOATS(0, 0, 1, 1)}, {"y", got})));
    assert_floats(got, FLOATS(-0.158655254F, 0.841344746F, 0, 1.954499736F), 4, 1e-6);
    tenon_executable_destroy(executable);
  }
  tenon_module_destroy(s.module);
}

enum { INPUTS = 10, MOST_NODES = 30, MOST_ELEMENTS = 2 * 3 * 5 * 300 };

// Mostly the latest, which makes chains.
static const tenon_value *pick(const tenon_value **values, int32_t count) {
  return values[random_below(3) > 0 ? count - 1 : random_below(count)];
}

static const tenon_value *add_random_node(sketch *s, const tenon_value **values, int32_t count) {
  static const tenon_fn functions[] = {
      TENON_FN_ADD,   TENON_FN_SUB, TENON_FN_MUL,   TENON_FN_MAX,  TENON_FN_PRELU,
      TENON_FN_WHERE, TENON_FN_NEG, TENON_FN_CLAMP, TENON_FN_TANH, TENON_FN_HARD_SIGMOID};
  const tenon_fn fn = functions[random_below(TENON_COUNT(functions))];
  const tenon_value *inputs[3] = {pick(values, count)};
  inputs[1] = values[random_below(count)];
  if (fn == TENON_FN_WHERE) {
    inputs[2] = apply(s, TENON_FN_LESS, inputs, 2);
    if (random_below(2) == 0) inputs[2] = apply(s, TENON_FN_NOT, inputs + 2, 1);
  }
  return apply(s, fn, inputs, tenon_fn_operands(fn));
}

static int64_t run_on(const sketch *s, tenon_backend *backend, bool unoptimized,
                      const port_data *ports) {
  const tenon_compile_options options = {TENON_SIZED(tenon_compile_options),
                                         .unoptimized = unoptimized};
  tenon_executable *executable = nullptr;
  OK(tenon_compile(s->function, backend, &options, &executable));
  OK(try_run(executable, ports));
  const int64_t steps = step_count(executable);
  tenon_executable_destroy(executable);
  return steps;
}

// Returns how many steps fusion saved.
static int64_t compare_random_function(tenon_backend *backend, tenon_backend *unfused_on,
                                       double tolerance) {
  static const int64_t widths[] = {1, 3, 16, 37, 300};
  static float results[2][MOST_ELEMENTS];
  const int64_t shape[] = {2, 3, 5, widths[random_below(TENON_COUNT(widths))]};
  float *data = random_floats(MOST_ELEMENTS + INPUTS, 0);
  sketch s = start_sketch();
  const tenon_value *values[INPUTS + MOST_NODES];
  char names[INPUTS][16];
  port_data ports[INPUTS + 2] = {{nullptr}};
  for (int32_t i = 0; i < INPUTS; i++) {
    tenon_type type = {TENON_F32, 4};
    for (int32_t axis = 0; axis < 4; axis++)
      type.shape[axis] = i < INPUTS - 1 && random_below(2) == 0 ? 1 : shape[axis];
    (void)snprintf(names[i], sizeof names[i], "x%d", i);
    values[i] = placeholder(&s, names[i], &type);
    ports[i] = (port_data){names[i], data + i};
  }
  const int32_t count = INPUTS + 2 + (int32_t)random_below(MOST_NODES - 1);
  for (int32_t i = INPUTS; i < count; i++) values[i] = add_random_node(&s, values, i);
  output(&s, "y", values[count - 1]);
  ports[INPUTS] = (port_data){"y", results[0]};
  int64_t saved = run_on(&s, unfused_on, true, ports);
  ports[INPUTS].data = results[1];
  saved -= run_on(&s, backend, false, ports);
  assert_floats(results[1], results[0], tenon_value_tensor(values[count - 1])->elements, tolerance);
  tenon_module_destroy(s.module);
  free(data);
  return saved;
}

// Every chain is a program of its own on opencl, so few are tried there.
static void chains_give_what_their_nodes_do(void **state) {
  int64_t saved = 0;
  for (int32_t round = 0; round < 300; round++)
    saved += compare_random_function(backends[1], backends[1], 0);
  assert_true(saved > 600);
  for (int32_t round = 0; round < 20; round++)
    compare_random_function(backends[0], backends[1], 1e-5);
  const int32_t rounds = getenv("TENON_MANY_CHAINS") != nullptr ? 40 : 1;
  for (int32_t round = 0; backends[2] != nullptr && round < rounds; round++)
    compare_random_function(backends[2], backends[1], 1e-5);
}

static void a_chain_has_room_for_so_many_links_and_inputs(void **state) {
  for (int32_t has_inputs = 0; has_inputs < 2; has_inputs++) {
    const int32_t room = has_inputs ? TENON_CHAIN_INPUTS - 1 : TENON_CHAIN_LINKS;
    sketch s = start_sketch();
    const tenon_value *x = placeholder(&s, "x", F32(1));
    const tenon_value *y = x;
    for (int32_t i = 0; i <= room; i++)
      y = node(&s, "add", nullptr, VALUES(y, has_inputs ? number(&s, 1) : x));
    output(&s, "y", y);
    float got = 0;
    assert_int_equal(run_on(&s, backends[1], false, PORTS({"x", FLOATS(1)}, {"y", &got})), 2);
    assert_floats(&got, FLOATS((float)room + 2), 1, 0);
    tenon_module_destroy(s.module);
  }
}

// 1 + 2^-30 is 1 in f32.
static void a_chain_keeps_f32_between_its_links(void **state) {
  sketch s = start_sketch();
  const tenon_value *sum =
      node(&s, "add", nullptr, VALUES(placeholder(&s, "x", F32(1)), number(&s, 0x1p-30F)));
  output(&s, "y", apply(&s, TENON_FN_CEIL, VALUES(sum)));
  for (int32_t i = 0; i < 2; i++) {
    float got = 0;
    assert_int_equal(run_on(&s, backends[i], false, PORTS({"x", FLOATS(1)}, {"y", &got})), 1);
    assert_floats(&got, FLOATS(1), 1, 0);
  }
  tenon_module_destroy(s.module);
}

static void a_bad_chain_is_refused(void **state) {
  sketch s = start_sketch();
  const tenon_value *x = placeholder(&s, "x", F32(3));
  FAILS(try_node(&s, "chain", &(tenon_chain_attrs){1, {{TENON_FN_ADD, {0, 1}}}}, VALUES(x)),
        TENON_INVALID, "operand 1");
  FAILS(try_node(&s, "chain", &(tenon_chain_attrs){1, {{TENON_FN_NEG, {0}}}}, VALUES(x, x)),
        TENON_INVALID, "not used");
  FAILS(try_node(&s, "chain", &(tenon_chain_attrs){TENON_CHAIN_LINKS + 1}, VALUES(x)),
        TENON_INVALID, "links");
  FAILS(try_node(&s, "elementwise", &(tenon_elementwise_attrs){TENON_FN_MUL}, VALUES(x)),
        TENON_INVALID, "mul takes 2 inputs");
  FAILS(try_node(&s, "add", nullptr, VALUES(x, placeholder(&s, "b", F32(2)))), TENON_INVALID,
        "does not broadcast");
  tenon_module_destroy(s.module);
}

// One number for all columns is no bias.
static void a_product_takes_relu_but_no_broadcast_addend(void **state) {
  for (int64_t length = 1; length <= 2; length++) {
    sketch s = start_sketch();
    const tenon_value *y =
        node(&s, "fully_connected", nullptr,
             VALUES(placeholder(&s, "x", F32(1, 1)), constant(&s, F32(1, 2), FLOATS(2, -5))));
    y = apply(&s, TENON_FN_ADD, VALUES(y, constant(&s, F32(length), FLOATS(1, 1))));
    output(&s, "y", apply(&s, TENON_FN_RELU, VALUES(y)));
    float got[2];
    assert_int_equal(run_on(&s, backends[1], false, PORTS({"x", FLOATS(1)}, {"y", got})),
                     3 - length);
    assert_floats(got, FLOATS(3, 0), 2, 0);
    tenon_module_destroy(s.module);
  }
}

// One number added to both parts is no store_bias.
static void a_transform_takes_a_scale_but_no_complex_addend(void **state) {
  tenon_fft_attrs attrs = TENON_FFT_DEFAULTS;
  attrs.lengths = (tenon_list){1, {2}};
  for (int32_t adds = 0; adds < 2; adds++) {
    sketch s = start_sketch();
    const tenon_value *y =
        apply(&s, TENON_FN_MUL, VALUES(number(&s, 0.5F), placeholder(&s, "x", F32(1, 2, 2))));
    y = node(&s, "fft", &attrs, VALUES(y));
    output(&s, "y",
           adds ? node(&s, "add", nullptr, VALUES(y, constant(&s, F32(2, 1), FLOATS(1, 0)))) : y);
    float got[4];
    assert_int_equal(run_on(&s, backends[1], false, PORTS({"x", FLOATS(6, 4, 2, 8)}, {"y", got})),
                     1 + adds);
    assert_floats(got, FLOATS(4 + (float)adds, 6 + (float)adds, 2, -2), 4, 0);
    tenon_module_destroy(s.module);
  }
}

static void an_attention_mask_survives_narrowing(void **state) {
  for (tenon_dtype dtype = TENON_F16; dtype <= TENON_BF16; dtype++) {
    sketch s = start_sketch();
    const tenon_value *mask =
        apply(&s, TENON_FN_MUL, VALUES(placeholder(&s, "x", F32(3)), number(&s, -3.4028235e38F)));
    output(&s, "y", node(&s, "softmax", nullptr, VALUES(mask)));
    OK(tenon_function_convert(
        s.function, &(tenon_convert_options){TENON_SIZED(tenon_convert_options), .dtype = dtype},
        &s.function));
    float got[3];
    evaluate(&s, backends[1], PORTS({"x", FLOATS(0, 1, 0)}, {"y", got}));
    assert_floats(got, FLOATS(0.5F, 0, 0.5F), 3, 0);
    tenon_module_destroy(s.module);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_gelu_as_exporters_write_it_is_one_step),
      cmocka_unit_test(chains_give_what_their_nodes_do),
      cmocka_unit_test(a_chain_has_room_for_so_many_links_and_inputs),
      cmocka_unit_test(a_chain_keeps_f32_between_its_links),
      cmocka_unit_test(a_bad_chain_is_refused),
      cmocka_unit_test(a_product_takes_relu_but_no_broadcast_addend),
      cmocka_unit_test(a_transform_takes_a_scale_but_no_complex_addend),
      cmocka_unit_test(an_attention_mask_survives_narrowing)};
  return cmocka_run_group_tests(tests, open_backends, close_backends);
}
