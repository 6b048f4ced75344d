// The logical problem is packed, interleaved and out of place. The case's layout is its storage.
#include <xxhash.h>

#include "check/problem.h"

static_assert(sizeof(tenon_fft_attrs) <= sizeof(field_storage), "the largest attributes must fit");

static const tenon_fft_attrs *attrs_of(const sweep_case *described) {
  return (const tenon_fft_attrs *)&described->attrs;
}

static tenon_status describe_storage(const sweep_case *described, problem *out) {
  const tenon_fft_attrs *attrs = attrs_of(described);
  storage *stored = pool_take(out->owner, sizeof *stored);
  if (stored == nullptr) return out_of_memory();
  *stored =
      (storage){*out, tenon_fft_side(attrs, false), tenon_fft_side(attrs, true), attrs->in_place};
  out->storage = stored;
  const int64_t extent = tenon_max(stored->in.extent, attrs->in_place ? stored->out.extent : 0);
  const tenon_type x = {described->dtype, 1, {extent}};
  TENON_TRY(problem_add(&stored->node, "x", &x, ROLE_VALUE, false));
  TENON_TRY(
      problem_add(&stored->node, "x_imag", attrs->in_planar ? &x : nullptr, ROLE_VALUE, false));
  return problem_infer(&stored->node);
}

static tenon_status describe(const sweep_case *described, problem *out) {
  const tenon_fft_attrs *attrs = attrs_of(described);
  TENON_TRY(describe_storage(described, out));
  *(tenon_fft_attrs *)&out->attrs =
      (tenon_fft_attrs){attrs->lengths, attrs->kind, attrs->batch, .load_scale = attrs->load_scale,
                        .store_bias = attrs->store_bias};
  const tenon_fft_layout *in = &out->storage->in;
  tenon_type x = {described->dtype, 1, {attrs->batch}};
  for (int32_t axis = 4 - attrs->lengths.count; axis < 4; axis++)
    x.shape[x.rank++] = in->shape[axis];
  if (in->is_complex) x.shape[x.rank++] = 2;
  out->judge = JUDGE_FFT;
  return problem_add(out, "x", &x, ROLE_VALUE, false);
}

// Neither the batch nor the dtype is part of it: a smaller batch is the start of a larger one, and
// small integers are the same in both dtypes.
static uint64_t logical_key(const sweep_case *keyed) {
  const tenon_fft_attrs *attrs = attrs_of(keyed);
  const double form[] = {attrs->kind, attrs->load_scale, attrs->store_bias};
  return XXH3_64bits_withSeed(attrs->lengths.values, attrs->lengths.count * sizeof(int64_t),
                              XXH3_64bits(form, sizeof form));
}

const case_builder fft_cases = {"fft", .required = TENON_NAMES("lengths"), .describe = describe,
                                .logical_key = logical_key};
