// Fusion of the conversions from and to qs8 and qu8, which must not change a bit.
#include "testing.h"

enum { ROWS = 14, COLUMNS = 150, ELEMENTS = ROWS * COLUMNS };

static const tenon_value *codes(const sketch *s, const char *name, tenon_type type,
                                tenon_quantization steps) {
  type.quantization = steps;
  return placeholder(s, name, &type);
}

static const tenon_value *convert(sketch *s, const tenon_value *x, tenon_dtype to) {
  return node(s, "convert", &(tenon_convert_attrs){to}, VALUES(x));
}

static const tenon_value *apply(sketch *s, tenon_fn fn, const tenon_value *a,
                                const tenon_value *b) {
  return node(s, "elementwise", &(tenon_elementwise_attrs){fn, -1.3, 6},
              (const tenon_value *[]){a, b}, tenon_fn_operands(fn));
}

// The function has the inputs a and b, of up to 4 * ELEMENTS bytes, and the output y. Destroys it.
static void check(const sketch *s, int64_t steps) {
  static alignas(4) uint8_t a[4 * ELEMENTS], b[4 * ELEMENTS], wanted[4 * ELEMENTS],
      got[4 * ELEMENTS];
  for (int32_t i = 0; i < 4 * ELEMENTS; i++) {
    a[i] = (uint8_t)random_below(256);
    b[i] = (uint8_t)random_below(256);
  }
  const tenon_compile_options plain = {TENON_SIZED(tenon_compile_options), .unoptimized = true};
  tenon_executable *executable = nullptr;
  OK(tenon_compile(s->function, backends[0], &plain, &executable));
  const int64_t bytes = tenon_executable_port(executable, 2)->tensor->bytes;
  OK(try_run(executable, PORTS({"a", a}, {"b", b}, {"y", wanted})));
  tenon_executable_destroy(executable);
  const tenon_variant_info *variant = nullptr;
  for (int32_t backend = 0; backend < 2; backend++) {
    for (int32_t i = 0; (variant = tenon_backend_variant(backends[backend], i)) != nullptr; i++) {
      if (strcmp(variant->op, "chain") != 0) continue;
      executable = compile(s, backends[backend], variant->name);
      assert_int_equal(step_count(executable), steps);
      memset(got, 0, sizeof got);
      OK(try_run(executable, PORTS({"a", a}, {"b", b}, {"y", got})));
      assert_memory_equal(got, wanted, bytes);
      tenon_executable_destroy(executable);
    }
  }
  tenon_module_destroy(s->module);
}

static void a_sum_of_codes_is_one_step(void **state) {
  static const tenon_fn endings[] = {TENON_FN_COUNT, TENON_FN_RELU, TENON_FN_CLAMP, TENON_FN_ABS};
  static const tenon_dtype dtypes[] = {TENON_QS8, TENON_QU8, TENON_F32};
  for (int32_t i = 0; i < 4 * 3 * 2; i++) {
    sketch s = start_sketch();
    const tenon_value *a =
        codes(&s, "a", *TYPE(dtypes[i % 2], ROWS, COLUMNS), (tenon_quantization){0.037F, 21});
    const tenon_value *b = codes(&s, "b", *TYPE(TENON_QS8, i < 12 ? ROWS : 1, COLUMNS),
                                 (tenon_quantization){0.05F, -40});
    const tenon_value *y =
        apply(&s, TENON_FN_ADD, convert(&s, a, TENON_F32), convert(&s, b, TENON_F32));
    if (i % 4 > 0) y = apply(&s, endings[i % 4], y, nullptr);
    s.quantization = (tenon_quantization){0.06F, 100};
    output(&s, "y", i % 3 < 2 ? convert(&s, y, dtypes[i % 3]) : y);
    check(&s, 1);
  }
}

// Random bits have NaN and the greatest numbers among them.
static void a_chain_quantizes_any_real(void **state) {
  sketch s = start_sketch();
  const tenon_value *b = codes(&s, "b", *TYPE(TENON_QU8, ROWS, 1), (tenon_quantization){3, 7});
  const tenon_value *y =
      apply(&s, TENON_FN_SUB, placeholder(&s, "a", F32(ROWS, COLUMNS)), convert(&s, b, TENON_F32));
  s.quantization = (tenon_quantization){5, 20};
  output(&s, "y", convert(&s, y, TENON_QS8));
  check(&s, 1);
}

static void codes_that_are_rounded_between_two_chains_stay_rounded(void **state) {
  sketch s = start_sketch();
  const tenon_type type = *TYPE(TENON_QS8, ELEMENTS);
  const tenon_value *a = convert(&s, codes(&s, "a", type, (tenon_quantization){0.1F}), TENON_F32);
  const tenon_value *b = convert(&s, codes(&s, "b", type, (tenon_quantization){0.3F}), TENON_F32);
  s.quantization = (tenon_quantization){7, -3};
  const tenon_value *y = convert(&s, apply(&s, TENON_FN_MUL, a, b), TENON_QS8);
  output(&s, "y", apply(&s, TENON_FN_SUB, convert(&s, y, TENON_F32), a));
  check(&s, 2);
}

static void codes_go_through_the_nodes_that_only_pick(void **state) {
  for (int32_t rescales = 0; rescales < 2; rescales++) {
    sketch s = start_sketch();
    s.quantization = (tenon_quantization){0.3F, -9};
    const tenon_value *y =
        convert(&s, codes(&s, "a", *TYPE(TENON_QS8, ELEMENTS), s.quantization), TENON_F32);
    (void)convert(&s, placeholder(&s, "b", F32(1)), TENON_F32);
    y = node(&s, "reshape", &(tenon_shape_attrs){{4, {1, 15, ROWS, 10}}}, VALUES(y));
    y = node(&s, "transpose", &(tenon_transpose_attrs){{4, {0, 2, 3, 1}}}, VALUES(y));
    y = node(&s, "max_pool2d", &(tenon_pool_attrs){{3, 3}, {2, 2}, {1, 1, 1, 1}, {1, 1}},
             VALUES(y));
    s.quantization.zero_point += rescales;
    output(&s, "y", convert(&s, y, TENON_QS8));
    check(&s, 2 + 2 * rescales);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_sum_of_codes_is_one_step), cmocka_unit_test(a_chain_quantizes_any_real),
      cmocka_unit_test(codes_that_are_rounded_between_two_chains_stay_rounded),
      cmocka_unit_test(codes_go_through_the_nodes_that_only_pick)};
  return cmocka_run_group_tests(tests, open_backends, close_backends);
}
