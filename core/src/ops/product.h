// What the operators that multiply matrices share: dtypes, bias, residual, clamp and scaling.
#ifndef TENON_CORE_OPS_PRODUCT_H
#define TENON_CORE_OPS_PRODUCT_H

#include "ops/op.h"

#define PRODUCT_NARROW_DTYPES (TENON_DTYPES_HALF | TENON_DTYPES_QUANTIZED)

extern const char *const requant_words[];
extern const double no_clamp[2];

// Checks the dtypes of the first two inputs. Completes `result`, whose shape is set.
tenon_status infer_product(const tenon_node *checked, const op_descriptor *op, inference *result);

// Checks the optional bias and residual against the result. Where that is quantized, both are i32.
tenon_status check_addends(const tenon_node *checked, const tenon_type *y);

uint64_t product_features(const tenon_node *checked, const double clamp[2], tenon_requant requant);

// One multiplier for each column: sx * sw / sy.
tenon_status scale_product(const tenon_node *checked, const double clamp[2], region *owner,
                           tenon_scaling *out_scaling);

// Takes an add as the bias or the residual, or a clamp into `clamp`, which is the producer's.
bool absorb_into_product(node *producer, const node *consumer, double clamp[2]);

#endif
