// Tensor cores wait for rows that do not start on a line of the cache, once for every tile. So a
// large product may first copy A or B into rows that do.
#ifndef TENON_OPENCL_GEMM_REALIGN_H
#define TENON_OPENCL_GEMM_REALIGN_H

#include "products.h"

// Makes the problem read a copy of A (input 0) or B. Returns false if that cannot help.
bool realign_input(const tenon_node *node, int32_t input, gemm_problem *changed);

// In microseconds, of the device.
double realigning_time(const gemm_problem *made);

// Plans the copies, if there are any, at the end of the workspace, and points `operands` to them.
tenon_status plan_realigning(tenon_step *step, const gemm_problem *made, operand operands[2]);

#endif
