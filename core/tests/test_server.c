// One function in a long-lived process with many threads. tools/test --threads runs this under
// TSan.
#include <malloc.h>
#include <pthread.h>

#include "testing.h"

enum { THREADS = 8, SIDE = 32, DEPTH = 8, INPUTS = SIDE * SIDE * DEPTH, OUTPUTS = 16 };

// Convolutions, a view, a product and a transform, on whole numbers until the last.
static sketch build_network(int64_t side) {
  sketch s = start_sketch();
  float *weights = random_floats((int64_t)INPUTS * OUTPUTS, 1);
  const tenon_value *x = placeholder(&s, "x", F32(1, side, side, DEPTH));
  tenon_conv2d_attrs conv = TENON_CONV2D_DEFAULTS;
  for (int32_t i = 0; i < 4; i++) conv.pad[i] = 1;
  const tenon_value *y =
      node(&s, "conv2d", &conv, VALUES(x, constant(&s, F32(DEPTH, 3, 3, DEPTH), weights)));
  y = node(&s, "clamp", &(tenon_clamp_attrs){{0, 6}},
           VALUES(node(&s, "add", nullptr, VALUES(y, x))));
  y = node(&s, "reshape", &(tenon_shape_attrs){{2, {1, side * side * DEPTH}}}, VALUES(y));
  y = node(&s, "fully_connected", nullptr,
           VALUES(y, constant(&s, F32(side * side * DEPTH, OUTPUTS), weights)));
  y = node(&s, "reshape", &(tenon_shape_attrs){{3, {1, OUTPUTS / 2, 2}}}, VALUES(y));
  tenon_fft_attrs fft = TENON_FFT_DEFAULTS;
  fft.lengths = (tenon_list){1, {OUTPUTS / 2}};
  output(&s, "y", node(&s, "fft", &fft, VALUES(y)));
  free(weights);
  return s;
}

typedef struct caller {
  const tenon_function *function;
  tenon_backend *backend;
  const tenon_executable *shared;
  float *x;
  float wanted[OUTPUTS];
  int32_t right;
} caller;

enum { ROUNDS = 4, RUNS = 6 };

static tenon_status run_several(caller *self, tenon_context *context, int64_t steps) {
  float y[OUTPUTS];
  double seconds[16];
  TENON_TRY(tenon_bind_input(context, "x", self->x, INPUTS * sizeof(float)));
  TENON_TRY(tenon_bind_output(context, "y", y, sizeof y));
  for (int32_t run = 0; run < RUNS; run++) {
    memset(y, 0xff, sizeof y);
    TENON_TRY(run == 1 ? tenon_run_timed(context, seconds, steps) : tenon_run(context));
    for (int32_t i = 0; i < OUTPUTS; i++) self->right += y[i] == self->wanted[i];
  }
  return TENON_OK;
}

// In one of its rounds, a thread compiles the function for itself, and so shares packed weights.
static void *serve(void *argument) {
  caller *self = argument;
  for (int32_t round = 0; round < ROUNDS; round++) {
    tenon_executable *own = nullptr;
    tenon_context *context = nullptr;
    if ((round != 2 || tenon_compile(self->function, self->backend, nullptr, &own) == TENON_OK) &&
        tenon_context_create(own != nullptr ? own : self->shared, &context) == TENON_OK)
      (void)run_several(self, context, tenon_executable_step_count(self->shared));
    tenon_context_destroy(context);
    tenon_executable_destroy(own);
  }
  return nullptr;
}

static void eight_threads_share_one_function(void **state) {
  const sketch s = build_network(SIDE);
  for (tenon_backend **backend = backends; *backend != nullptr; backend++) {
    tenon_executable *shared = compile(&s, *backend, nullptr);
    caller callers[THREADS];
    pthread_t threads[THREADS];
    for (caller *each = callers; each < callers + THREADS; each++) {
      *each = (caller){s.function, *backend, shared, random_floats(INPUTS, 2)};
      OK(try_run(shared, PORTS({"x", each->x}, {"y", each->wanted})));
    }
    for (int32_t i = 0; i < THREADS; i++)
      assert_int_equal(pthread_create(&threads[i], nullptr, serve, &callers[i]), 0);
    for (int32_t i = 0; i < THREADS; i++) pthread_join(threads[i], nullptr);
    for (int32_t i = 0; i < THREADS; i++) {
      assert_int_equal(callers[i].right, ROUNDS * RUNS * OUTPUTS);
      free(callers[i].x);
    }
    tenon_executable_destroy(shared);
  }
  tenon_module_destroy(s.module);
}

// The driver's allocations count too. Under a sanitizer this is 0, and its leak check takes over.
static int64_t heap_bytes(void) {
  const struct mallinfo2 heap = mallinfo2();
  return (int64_t)(heap.uordblks + heap.hblkhd);
}

// The allocator's and the driver's caches may fill a little. The least leak, of 32 bytes a run,
// would be far more.
static void many_runs_leak_nothing(void **state) {
  const sketch s = build_network(2);
  for (tenon_backend **backend = backends + 1; *backend != nullptr; backend++) {
    const bool is_slow =
        tenon_backend_describe(*backend)->has_device_memory && getenv("TENON_SLOW") == nullptr;
    const int64_t runs = is_slow ? 4000 : 100000;
    tenon_executable *executable = compile(&s, *backend, nullptr);
    tenon_context *context = nullptr;
    OK(tenon_context_create(executable, &context));
    float x[2][4 * DEPTH] = {{1}, {2}};
    float y[OUTPUTS];
    int64_t before = 0;
    for (int64_t run = -100; run < runs; run++) {
      if (run == 0) before = heap_bytes();
      bind_ports(executable, context, PORTS({"x", x[run & 1]}, {"y", y}));
      OK(tenon_run(context));
    }
    const int64_t growth = heap_bytes() - before;
    print_message("%s: the heap grew by %jd bytes in %jd runs\n",
                  tenon_backend_describe(*backend)->name, (intmax_t)growth, (intmax_t)runs);
    assert_true(growth < 32 << 10);
    tenon_context_destroy(context);
    tenon_executable_destroy(executable);
  }
  tenon_module_destroy(s.module);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(eight_threads_share_one_function),
                                     cmocka_unit_test(many_runs_leak_nothing)};
  return cmocka_run_group_tests(tests, open_backends, close_backends);
}
