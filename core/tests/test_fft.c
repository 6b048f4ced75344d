// The fft operator through the C API: layouts, aliasing and fusion.
#include "testing.h"

static tenon_fft_attrs transform(tenon_fft_kind kind, tenon_list lengths) {
  tenon_fft_attrs attrs = TENON_FFT_DEFAULTS;
  attrs.kind = kind;
  attrs.lengths = lengths;
  return attrs;
}

static tenon_status try_fft(const tenon_fft_attrs *attrs, const tenon_type *type) {
  sketch made = start_sketch();
  const tenon_status status =
      try_node(&made, "fft", attrs,
               VALUES(placeholder(&made, "x", type),
                      attrs->in_planar ? placeholder(&made, "x_imag", type) : nullptr));
  tenon_module_destroy(made.module);
  return status;
}

static void bad_layouts_are_refused_with_the_reason(void **state) {
  const tenon_fft_attrs plain = transform(TENON_FFT_FORWARD, (tenon_list){2, {3, 4}});
  OK(try_fft(&plain, F32(1, 3, 4, 2)));
  FAILS(try_fft(&plain, F32(1, 4, 3, 2)), TENON_INVALID, "must be f32[1,3,4,2]");
  FAILS(try_fft(&plain, F32(23)), TENON_INVALID, "needs 24 reals");
  FAILS(try_fft(&plain, TYPE(TENON_F16, 24)), TENON_INVALID, "f32, f64");

  tenon_fft_attrs attrs = plain;
  attrs.out_strides = (tenon_list){2, {3, 1}};
  FAILS(try_fft(&attrs, F32(99)), TENON_INVALID, "output elements overlap");
  attrs.out_strides = (tenon_list){1, {3}};
  FAILS(try_fft(&attrs, F32(99)), TENON_INVALID, "there are 2 lengths");
  attrs.out_strides = (tenon_list){2, {4, -1}};
  FAILS(try_fft(&attrs, F32(99)), TENON_INVALID, "negative");
  attrs.out_strides = (tenon_list){2, {TENON_MAX_BYTES, 1}};
  FAILS(try_fft(&attrs, F32(99)), TENON_INVALID, "2^48");
  attrs.out_strides = (tenon_list){2, {1, 3}};
  attrs.in_place = true;
  FAILS(try_fft(&attrs, F32(99)), TENON_INVALID, "each stride must be the same");

  attrs = plain;
  attrs.in_place = attrs.out_planar = true;
  FAILS(try_fft(&attrs, F32(99)), TENON_INVALID, "in_planar and out_planar");
  attrs.kind = TENON_FFT_REAL_FORWARD;
  FAILS(try_fft(&attrs, F32(99)), TENON_INVALID, "cannot be planar");
  attrs.out_planar = false;
  FAILS(try_fft(&attrs, F32(1, 3, 4)), TENON_INVALID, "needs 18 reals, the padding");
  attrs.in_offset = attrs.out_offset = 1;
  FAILS(try_fft(&attrs, F32(99)), TENON_INVALID, "twice that on the complex side");
  attrs.in_offset = 2;
  OK(try_fft(&attrs, F32(99)));
}

// Axes may interleave, so only marking every element tells.
static void a_layout_is_refused_just_when_it_overlaps(void **state) {
  int32_t refusals = 0;
  for (int32_t round = 0; round < 3000; round++) {
    tenon_fft_attrs attrs = transform(TENON_FFT_FORWARD, (tenon_list){3});
    attrs.out_strides.count = 3;
    attrs.batch = 1 + random_below(3);
    attrs.out_distance = 1 + random_below(40);
    for (int32_t i = 0; i < 3; i++) {
      attrs.lengths.values[i] = 1 + random_below(4);
      attrs.out_strides.values[i] = random_below(40);
    }
    const tenon_fft_layout out = tenon_fft_side(&attrs, true);
    bool is_taken[1024] = {false};
    bool overlaps = false;
    for (int64_t i = 0; i < out.elements; i++) {
      int64_t at = 0;
      for (int64_t dim = 0, rest = i; dim < 4; rest /= out.shape[dim++])
        at += rest % out.shape[dim] * out.strides[dim];
      overlaps |= is_taken[at];
      is_taken[at] = true;
    }
    assert_int_equal(try_fft(&attrs, F32(2 * out.elements)), overlaps ? TENON_INVALID : TENON_OK);
    refusals += overlaps;
  }
  assert_in_range(refusals, 300, 2700);
}

static void only_an_unneeded_input_may_be_overwritten(void **state) {
  for (tenon_backend **backend = backends; *backend != nullptr; backend++) {
    for (int32_t form = 0; form < 4; form++) {
      tenon_fft_attrs attrs = transform(TENON_FFT_REAL_FORWARD, (tenon_list){1, {4}});
      attrs.in_place = form != 1;
      sketch made = start_sketch();
      const tenon_value *x = placeholder(&made, "x", F32(6));
      const tenon_value *y = node(&made, "fft", &attrs, VALUES(x));
      output(&made, "y", y);
      output(&made, "z",
             form == 2 ? node(&made, "add", nullptr, VALUES(x, y)) : (form == 3 ? x : y));
      tenon_executable *executable = compile(&made, *backend, nullptr);
      float values[7] = {1, 2, 3, 4};
      float z[6];
      const port_data *ports = PORTS({"x", values}, {"y", values}, {"z", z});
      const bool y_is_home = form == 0;
      if (y_is_home) {
        FAILS(try_run(executable, PORTS({"x", values}, {"y", values + 1}, {"z", z})), TENON_INVALID,
              "overlaps");
        OK(try_run(executable, ports));
        assert_floats(values, FLOATS(10, 0, -2, 2, -2, 0), 6, 1e-6);
        assert_floats(z, values, 6, 0);
      } else {
        FAILS(try_run(executable, ports), TENON_INVALID, "overlaps");
      }
      tenon_executable_destroy(executable);
      tenon_module_destroy(made.module);
    }
  }
}

// An in-place node whose result has memory of its own, between two other nodes.
static void a_round_trip_fuses_its_bias(void **state) {
  enum { COUNT = 2 * 6 * 10 };
  float *x = random_floats(COUNT, 0);
  float wanted[COUNT];
  for (int32_t i = 0; i < COUNT; i++) wanted[i] = x[i] + (i % 2 == 0 ? 3.0F : 0);
  tenon_fft_attrs forward = transform(TENON_FFT_FORWARD, (tenon_list){2, {6, 10}});
  tenon_fft_attrs inverse = transform(TENON_FFT_INVERSE, forward.lengths);
  forward.in_place = true;
  inverse.load_scale = 1.0 / 60;
  for (tenon_backend **backend = backends; *backend != nullptr; backend++) {
    sketch made = start_sketch();
    const tenon_value *value =
        node(&made, "fft", &forward, VALUES(placeholder(&made, "x", F32(1, 6, 10, 2))));
    value = node(&made, "fft", &inverse, VALUES(value));
    output(&made, "y",
           node(&made, "add", nullptr, VALUES(value, constant(&made, F32(2), FLOATS(3, 0)))));
    tenon_executable *executable = compile(&made, *backend, nullptr);
    assert_int_equal(step_count(executable), 2);
    float y[COUNT];
    OK(try_run(executable, PORTS({"x", x}, {"y", y})));
    assert_floats(y, wanted, COUNT, 1e-6);
    tenon_executable_destroy(executable);
    tenon_module_destroy(made.module);
  }
  free(x);
}

// At this size, cpu tries some runs on one thread. Its rows go in pairs, whose partners must stay.
static void runs_with_and_without_threads_give_the_same_bits(void **state) {
  enum { BINS = 17 * 19 * 12 };
  tenon_backend *backend = nullptr;
  OK(tenon_backend_open(
      "cpu",
      &(tenon_backend_options){TENON_SIZED(tenon_backend_options),
                               .options = &(tenon_option){"threads", "2"}, .option_count = 1},
      &backend));
  const tenon_fft_attrs attrs = transform(TENON_FFT_REAL_FORWARD, (tenon_list){3, {17, 19, 23}});
  sketch made = start_sketch();
  output(&made, "y",
         node(&made, "fft", &attrs, VALUES(placeholder(&made, "x", F32(1, 17, 19, 23)))));
  tenon_executable *executable = compile(&made, backend, nullptr);
  float *x = random_floats(INT64_C(17) * 19 * 23, 0);
  static float first[2 * BINS];
  static float later[2 * BINS];
  OK(try_run(executable, PORTS({"x", x}, {"y", first})));
  for (int32_t i = 0; i < 200; i++) {
    memset(later, 0, sizeof later);
    OK(try_run(executable, PORTS({"x", x}, {"y", later})));
    assert_memory_equal(later, first, sizeof first);
  }
  free(x);
  tenon_executable_destroy(executable);
  tenon_module_destroy(made.module);
  tenon_backend_close(backend);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(bad_layouts_are_refused_with_the_reason),
      cmocka_unit_test(a_layout_is_refused_just_when_it_overlaps),
      cmocka_unit_test(only_an_unneeded_input_may_be_overwritten),
      cmocka_unit_test(a_round_trip_fuses_its_bias),
      cmocka_unit_test(runs_with_and_without_threads_give_the_same_bits)};
  return cmocka_run_group_tests(tests, open_backends, close_backends);
}
