// Every bit pattern and every rounding boundary of the narrow floats, in the library's own
// conversions and in each variant of each backend. The right values come from the formats'
// definitions, which are written out again here.
#include "testing.h"

typedef struct format {
  tenon_dtype dtype;
  int32_t bits, fraction_bits, bias;
  int32_t largest;  // code
} format;

static const format formats[] = {{TENON_F16, 16, 10, 15, 0x7bff},
                                 {TENON_BF16, 16, 7, 127, 0x7f7f},
                                 {TENON_F8E4M3, 8, 3, 7, 0x7e},
                                 {TENON_F8E4M3FNUZ, 8, 3, 8, 0x7f}};

// As though the format had no infinities or NaNs.
static double magnitude_of(const format *f, int32_t code) {
  const int32_t exponent = code >> f->fraction_bits;
  const double fraction = ldexp(code % (1 << f->fraction_bits), -f->fraction_bits);
  return exponent == 0 ? ldexp(fraction, 1 - f->bias) : ldexp(1 + fraction, exponent - f->bias);
}

static double value_of(const format *f, int32_t pattern) {
  const int32_t code = pattern % (1 << (f->bits - 1));
  const double sign = code == pattern ? 1 : -1;
  if (f->dtype == TENON_F8E4M3FNUZ && pattern == 0x80) return NAN;
  if (code > f->largest) return f->bits == 16 && code == f->largest + 1 ? sign * INFINITY : NAN;
  return sign * magnitude_of(f, code);
}

static void assert_same(double got, double wanted, double input, const char *who) {
  if ((got == wanted && !signbit(got) == !signbit(wanted)) || (isnan(got) && isnan(wanted))) return;
  fail_msg("%s turns %a into %a, not %a", who, input, got, wanted);
}

typedef struct conversion {
  tenon_dtype from, to;
  int64_t count;
  const void *input;
  const double *wanted;
} conversion;

static void check_result(const conversion *tried, const void *result, const char *who) {
  for (int64_t i = 0; i < tried->count; i++) {
    double input = 0;
    double got = 0;
    tenon_widen(tried->from, (const char *)tried->input + i * tenon_dtype_size(tried->from), 1,
                &input);
    tenon_widen(tried->to, (const char *)result + i * tenon_dtype_size(tried->to), 1, &got);
    assert_same(got, tried->wanted[i], input, who);
  }
}

static void check_everywhere(const conversion *tried) {
  void *result = calloc(tried->count, sizeof(double));
  sketch s = start_sketch();
  const tenon_value *x = placeholder(&s, "x", TYPE(tried->from, tried->count));
  output(&s, "y", node(&s, "convert", &(tenon_convert_attrs){tried->to}, VALUES(x)));
  for (tenon_backend **backend = backends; *backend != nullptr; backend++) {
    const tenon_variant_info *variant = nullptr;
    for (int32_t i = 0; (variant = tenon_backend_variant(*backend, i)) != nullptr; i++) {
      if (strcmp(variant->op, "convert") != 0) continue;
      tenon_executable *executable = compile(&s, *backend, variant->name);
      OK(try_run(executable, PORTS({"x", tried->input}, {"y", result})));
      check_result(tried, result, variant->name);
      tenon_executable_destroy(executable);
    }
  }
  tenon_module_destroy(s.module);
  free(result);
}

static void every_pattern_widens(void **state) {
  static uint16_t halves[1 << 16];
  static uint8_t bytes[1 << 8];
  static double wanted[1 << 16];
  for (int32_t i = 0; i < 1 << 16; i++) bytes[i % 256] = (uint8_t)(halves[i] = (uint16_t)i);
  for (const format *f = formats; f < formats + TENON_COUNT(formats); f++) {
    for (int32_t i = 0; i < 1 << f->bits; i++) wanted[i] = value_of(f, i);
    const void *patterns = f->bits == 16 ? (const void *)halves : bytes;
    check_result(&(conversion){f->dtype, f->dtype, 1 << f->bits, patterns, wanted}, patterns,
                 "tenon_widen");
    check_everywhere(&(conversion){f->dtype, TENON_F32, 1 << f->bits, patterns, wanted});
    check_everywhere(&(conversion){f->dtype, TENON_F64, 1 << f->bits, patterns, wanted});
  }
}

enum { MAX_PROBES = 9 << 15 };

typedef struct probes {
  double inputs[MAX_PROBES], wanted[MAX_PROBES];
  int64_t count;
} probes;

// With both signs. A code past the largest stands for overflow.
static void add_probe(probes *list, const format *f, double input, int32_t code) {
  const double overflow = f->bits == 16 ? INFINITY : magnitude_of(f, f->largest);
  const double wanted = code > f->largest ? overflow : magnitude_of(f, code);
  list->inputs[list->count] = input;
  list->wanted[list->count++] = isnan(input) ? NAN : wanted;
  list->inputs[list->count] = -input;
  list->wanted[list->count] = code == 0 && f->dtype == TENON_F8E4M3FNUZ
                                  ? list->wanted[list->count - 1]
                                  : -list->wanted[list->count - 1];
  list->count++;
}

static void check_boundaries(const format *f, tenon_dtype from) {
  static probes list;
  static double stored[MAX_PROBES];
  list.count = 0;
  for (int32_t code = 0; code <= f->largest; code++) {
    const double tie = (magnitude_of(f, code) + magnitude_of(f, code + 1)) / 2;
    add_probe(&list, f, magnitude_of(f, code), code);
    add_probe(&list, f, from == TENON_F32 ? nextafterf((float)tie, 0) : nextafter(tie, 0), code);
    add_probe(&list, f, tie, code + code % 2);
    add_probe(&list, f,
              from == TENON_F32 ? nextafterf((float)tie, INFINITY) : nextafter(tie, INFINITY),
              code + 1);
  }
  add_probe(&list, f, from == TENON_F32 ? 0x1p-149 : 0x1p-1074, 0);
  add_probe(&list, f, from == TENON_F32 ? 0x1.fffffep127 : 1e308, f->largest + 1);
  add_probe(&list, f, INFINITY, f->largest + 1);
  add_probe(&list, f, NAN, 1);
  tenon_narrow(from, list.inputs, list.count, stored);
  check_everywhere(&(conversion){from, f->dtype, list.count, stored, list.wanted});
}

static void every_boundary_rounds_to_nearest_even(void **state) {
  for (const format *f = formats; f < formats + TENON_COUNT(formats); f++) {
    check_boundaries(f, TENON_F32);
    check_boundaries(f, TENON_F64);
  }
}

static void large_integers_round_once(void **state) {
  const int64_t big = INT64_C(1) << 60;
  const int64_t inputs[] = {
      big + (big >> 24), big + (big >> 24) + 1, -big - (big >> 8) - 1, big + (big >> 8), INT64_MAX,
      INT64_MIN};
  check_everywhere(&(conversion){
      TENON_I64, TENON_F32, 6, inputs,
      (const double[]){0x1p60, 0x1.000002p60, -0x1.01p60, 0x1.01p60, 0x1p63, -0x1p63}});
  check_everywhere(
      &(conversion){TENON_I64, TENON_BF16, 6, inputs,
                    (const double[]){0x1p60, 0x1p60, -0x1.02p60, 0x1p60, 0x1p63, -0x1p63}});
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(every_pattern_widens),
                                     cmocka_unit_test(every_boundary_rounds_to_nearest_even),
                                     cmocka_unit_test(large_integers_round_once)};
  return cmocka_run_group_tests(tests, open_backends, close_backends);
}
