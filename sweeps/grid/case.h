// One case: an operator with all its parameters, and what its data is drawn from.
#ifndef TENON_SWEEPS_GRID_CASE_H
#define TENON_SWEEPS_GRID_CASE_H

#include "cases/builder.h"
#include "reading/scope.h"

enum { TENSOR_NAME_SIZE = 16, MAX_SETTINGS = 16 };

// Uniform from `low` to `high`, unless the other members say more.
typedef struct distribution {
  double low, high;
  int64_t levels;     // if not 0, only this many evenly spaced values
  double nans, infs;  // the shares of NaN, and of infinities of either sign
  bool bits;          // every bit pattern is as likely
} distribution;

// What the grid says of one tensor. "x" also stands for x0, x1 and so on.
typedef struct tensor_setting {
  char name[TENSOR_NAME_SIZE];
  bool has_distribution, has_quantization;
  distribution distribution;
  double scale;
  int64_t zero_point;
} tensor_setting;

typedef union field_storage {
  max_align_t alignment;
  char bytes[320];
} field_storage;

struct sweep_case {
  const case_builder *builder;
  const tenon_op_info *op;
  tenon_dtype dtype;
  field_storage params;  // the builder's struct
  field_storage attrs;   // the operator's struct
  tenon_list *shapes;
  int32_t shape_count;
  tensor_setting settings[MAX_SETTINGS];  // sorted by name
  int32_t setting_count;
  double limit;  // against the f32 result; negative for none

  // These belong to the grid, and an id has only their hash.
  const scope *scope;
  const cJSON *inputs, *expect;
  bool expects_error;

  char *id;
  uint64_t reference_key;  // cases that can share their data and their reference have the same
};

// The parts of a suite that cases are read from.
typedef struct case_source {
  const case_builder *builder;
  const cJSON *params, *distribution, *limit, *inputs, *expect;
} case_source;

tenon_status case_source_read(const cJSON *suite_json, case_source *out_source);

// Offers the name of each parameter, and returns whether one matches.
bool offer_parameters(const case_builder *builder, name_hint *hint);

// Checks forms and not values. The caller calls case_free even after a failure.
tenon_status case_read(const case_source *source, const scope *within, sweep_case *out_case);
void case_free(sweep_case *freed);

static inline bool case_needs_grid(const sweep_case *asked) {
  return asked->inputs != nullptr || asked->expect != nullptr || asked->expects_error;
}

// Returns the setting for a tensor that has a quantization, or else a distribution, or nullptr.
const tensor_setting *case_setting(const sweep_case *asked, const char *name, bool quantization);

#endif
