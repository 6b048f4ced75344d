// The choice of a kernel for a node.
#include <string.h>

#include "host/backend.h"

tenon_step backend_step(const tenon_backend *backend, const tenon_node *offered, int32_t row) {
  return (tenon_step){TENON_SIZED(tenon_step), .host = &backend->host,
                      .instance = backend->instance.state, .kernel = &backend->kernels[row],
                      .node = offered};
}

static const char *refusal(const tenon_step *step) {
  static const char *const lacks[] = {
      "it takes no bias",        "it takes no clamp",
      "it takes no residual",    "it takes no groups",
      "it takes no dilation",    "it takes no transpose",
      "it lacks rndnu",          "it cannot read or keep an old output",
      "it takes no packed A",    "it cannot work in place",
      "it takes no planar data", "it takes no strides or offsets",
      "it takes no load_scale",  "it takes no quantized operand"};
  const tenon_kernel *kernel = step->kernel;
  const uint64_t missing = step->node->features & ~kernel->features;
  if (missing != 0) return lacks[__builtin_ctzll(missing)];
  return kernel->refuse != nullptr ? kernel->refuse(step) : nullptr;
}

static bool has_variant(const tenon_backend *backend, const char *op, const char *variant) {
  for (int32_t row = 0; variant != nullptr && row < backend->instance.kernel_count; row++) {
    const tenon_kernel *kernel = &backend->kernels[row];
    if (strcmp(kernel->op, op) == 0 && strcmp(kernel->name, variant) == 0) return true;
  }
  return false;
}

static tenon_status choose_row(const tenon_backend *backend, const tenon_node *offered,
                               const char *variant, bool only_direct, int32_t *out_row) {
  const tenon_dtype dtype = offered->inputs[0]->type.dtype;
  const bool forced = has_variant(backend, offered->op, variant);
  const char *refuser = nullptr;
  const char *reason = nullptr;
  double least_cost = 0;
  *out_row = -1;
  for (int32_t row = 0; row < backend->instance.kernel_count; row++) {
    const tenon_kernel *kernel = &backend->kernels[row];
    if (strcmp(kernel->op, offered->op) != 0 || !tenon_dtype_in(dtype, kernel->dtypes) ||
        (forced && strcmp(kernel->name, variant) != 0) ||
        (only_direct && kernel->numerics != TENON_NUMERICS_DIRECT)) {
      continue;
    }
    const tenon_step step = backend_step(backend, offered, row);
    const char *why = refusal(&step);
    if (why != nullptr) {
      refuser = kernel->name;
      reason = why;
    } else if (kernel->cost != nullptr) {
      const double cost = kernel->cost(&step);
      if (*out_row >= 0 && !(cost < least_cost)) continue;
      least_cost = cost;
      *out_row = row;
    } else if (*out_row < 0) {
      *out_row = row;
      break;
    }
  }
  if (*out_row >= 0) return TENON_OK;
  if (reason != nullptr) {
    return tenon_fail(TENON_UNSUPPORTED, "variant '%s' of backend '%s' refuses it: %s", refuser,
                      backend->info.name, reason);
  }
  return tenon_fail(TENON_UNSUPPORTED, "backend '%s' has no kernel%s%s for it in %s",
                    backend->info.name, forced ? " named " : "", forced ? variant : "",
                    tenon_dtype_names[dtype]);
}

tenon_status backend_choose(const tenon_backend *backend, const tenon_node *offered,
                            uint64_t signature, const char *variant, bool prefer_direct,
                            int32_t *out_row) {
  const char *tuned = tuning_find(&backend->tuning, signature);
  if (tuned != nullptr && !has_variant(backend, offered->op, variant) &&
      choose_row(backend, offered, tuned, prefer_direct, out_row) == TENON_OK)
    return TENON_OK;
  if (prefer_direct && choose_row(backend, offered, variant, true, out_row) == TENON_OK)
    return TENON_OK;
  return choose_row(backend, offered, variant, false, out_row);
}
