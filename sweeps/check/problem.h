// The tensors of one case: first their types, then one draw of their data.
#ifndef TENON_SWEEPS_CHECK_PROBLEM_H
#define TENON_SWEEPS_CHECK_PROBLEM_H

#include "grid/case.h"
#include "tenon/fft.h"

typedef enum input_role {
  ROLE_VALUE,       // drawn
  ROLE_FACTOR,      // drawn, and part of each term of a sum
  ROLE_ADDEND,      // drawn, and added to a sum once; i32 at the factors' scale where they are
                    // quantized
  ROLE_MADE,        // made by the builder, such as indices
  ROLE_OLD_OUTPUT,  // no input of the node, but what its first output holds beforehand; comes last
} input_role;

// How a first result in a floating-point dtype is judged. All others are compared bit for bit.
typedef enum judge {
  JUDGE_BITS,    // but one NaN is as good as another
  JUDGE_VALUES,  // and -0 equals 0
  JUDGE_SUM,     // within the bound of a sum of `terms` terms
  JUDGE_FFT,     // each transform by the norm of its errors
} judge;

typedef enum data_kind { DATA_EXACT, DATA_REAL, DATA_KINDS } data_kind;

typedef struct problem_input {
  char name[TENSOR_NAME_SIZE];
  input_role role;
  bool is_constant, is_absent;
  bool repeats;               // one element may be in many terms of a sum
  distribution distribution;  // of real data; a builder may change it
  tenon_tensor tensor;

  // Set by the draw.
  void *storage;  // of the tensor's data; a builder may set and fill it beforehand
  float *reals;   // the f32 values that a narrow tensor was made from, or stands for
  bool is_drawn;  // set beforehand if `storage` has the very data that the draw would give
  bool is_pinned, is_zero_mean;
} problem_input;

struct problem {
  pool *owner;
  int64_t room;  // the most that describing it may allocate at once
  const tenon_op_info *op;
  field_storage attrs;
  problem_input *inputs;
  int32_t input_count, input_room;
  tenon_tensor outputs[TENON_MAX_OUTPUTS];  // with no data
  int32_t output_count;
  tenon_quantization result_quantization;

  struct storage *storage;  // nullptr where backends get these very tensors

  judge judge;
  int64_t terms;
  bool never_exact;   // small integers too give results that depend on the order of operations
  bool has_f32_form;  // the same node on the inputs' `reals` gives the unconverted result
  bool takes_pass;    // and tenon_function_convert turns that node into this one

  data_kind kind;
  uint64_t random;  // the state of the generator, which depends only on the seed and the problem
};

// How backends get a problem's one input and one output.
typedef struct storage {
  problem node;  // its tensors are the memory; a planar side has two
  tenon_fft_layout in, out;
  bool in_place;
} storage;

// Whether the last axis of the input, or of the output, is the two parts of complex elements.
static inline bool is_complex(const problem *asked, bool is_output) {
  return asked->storage != nullptr &&
         (is_output ? asked->storage->out : asked->storage->in).is_complex;
}

// Describing a case holds about so many copies of its channels' scales.
static constexpr int32_t COPIES_OF_SCALES = 4;

// For builders. `type` is nullptr for an absent input.
tenon_status problem_add(problem *grown, const char *name, const tenon_type *type, input_role role,
                         bool is_constant);
// Memory whose size depends on the shapes. Where that is over `room` or runs out, returns nullptr
// and sets the message for TENON_OUT_OF_MEMORY.
void *problem_take(problem *owner, int64_t count, size_t size);
// Has the core check the node, and sets the outputs.
tenon_status problem_infer(problem *checked);
tenon_type list_type(tenon_dtype dtype, const tenon_list *shape);

// Gives an input other data.
void retype(problem_input *input, tenon_dtype dtype, const void *data);

// A number from 0 to below `bound`, and one from 0 to below 1.
int64_t random_below(problem *drawn, int64_t bound);
double random_fraction(problem *drawn);
// A shorter draw gives the start of a longer one.
void draw_values(problem *drawn, const distribution *from, int32_t count, double *values);

// Gives the types. Everything is allocated from `owner`.
tenon_status problem_describe(const sweep_case *described, uint64_t seed, data_kind kind,
                              int64_t room, pool *owner, problem *out);

// Checks all that can be checked without data. Sets `*out_impossible` where the failure is that of
// an invalid combination. A case that expects an error may be one.
tenon_status case_validate(const sweep_case *checked, bool *out_impossible);

// Returns the pin of a tensor in "inputs" or "expect", or nullptr. "x" also stands for x0, x1 and
// so on.
const cJSON *find_pin(const cJSON *pins, const char *name);

// Gives every input its data and its quantization.
tenon_status problem_draw(const sweep_case *described, problem *drawn);

#endif
