// Short ways for tests to build and run functions. Each fails the test if the library does.
#ifndef TENON_TESTING_H
#define TENON_TESTING_H

#include "tenon/tenon.h"
#include "with_cmocka.h"

#define OK(call) expect_status(call, TENON_OK, "", __FILE__, __LINE__)
#define FAILS(call, status, words) expect_status(call, status, words, __FILE__, __LINE__)
void expect_status(tenon_status got, tenon_status wanted, const char *words, const char *file,
                   int line);

#define TYPE(dtype, ...) \
  (&(tenon_type){dtype, TENON_COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})
#define F32(...) TYPE(TENON_F32, __VA_ARGS__)
#define FLOATS(...) ((const float[]){__VA_ARGS__})
#define VALUES(...) \
  (const tenon_value *[]){__VA_ARGS__}, TENON_COUNT(((const tenon_value *[]){__VA_ARGS__}))

// interp, cpu, and opencl if it is built, opened once for a group of tests. Ended by nullptr.
extern tenon_backend *backends[4];
int open_backends(void **state);
int close_backends(void **state);

typedef struct sketch {
  tenon_module *module;
  tenon_function *function;
  tenon_quantization quantization;                // of the next node's result
  const tenon_value *results[TENON_MAX_OUTPUTS];  // of the last node
} sketch;

sketch start_sketch(void);
const tenon_value *placeholder(const sketch *in, const char *name, const tenon_type *type);
const tenon_value *constant(const sketch *in, const tenon_type *type, const void *data);
// `attrs` is nullptr for the defaults.
tenon_status try_node(sketch *in, const char *op, const void *attrs,
                      const tenon_value *const *inputs, int32_t count);
const tenon_value *node(sketch *in, const char *op, const void *attrs,
                        const tenon_value *const *inputs, int32_t count);
void output(const sketch *in, const char *name, const tenon_value *value);

// A list of these ends with an empty one. An output's `data` is written to.
typedef struct port_data {
  const char *name;
  const void *data;
} port_data;
#define PORTS(...) ((const port_data[]){__VA_ARGS__, {nullptr, nullptr}})

void bind_ports(const tenon_executable *executable, tenon_context *context, const port_data *ports);
tenon_executable *compile(const sketch *from, tenon_backend *backend, const char *variant);
tenon_status try_run(const tenon_executable *executable, const port_data *ports);
// Compiles, runs and destroys.
void evaluate(const sketch *from, tenon_backend *backend, const port_data *ports);
int64_t step_count(const tenon_executable *executable);

// Seeded, so every run is the same.
int64_t random_below(int64_t bound);
// Whole numbers from -limit to limit, or reals from -1 to 1 if limit is 0. The caller frees them.
float *random_floats(int64_t count, int64_t limit);
void assert_floats(const float *got, const float *wanted, int64_t count, double tolerance);

#endif
