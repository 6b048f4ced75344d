// The constants of a quantized product, for the precision pass.
#ifndef TENON_CORE_PASSES_WEIGHTS_H
#define TENON_CORE_PASSES_WEIGHTS_H

#include "module.h"

// What a fully_connected's x and y are divided by, column by column. Either may be nullptr.
typedef struct balance {
  const float *x, *y;
} balance;

// `product` is in f32 and has constant weights, and `inputs` has its quantized x. Adds the weights
// in `dtype`, and the bias if there is one, to `module` and to `inputs`.
tenon_status quantize_constants(const node *product, tenon_dtype dtype, balance by,
                                tenon_module *module, const tenon_value **inputs);

#endif
