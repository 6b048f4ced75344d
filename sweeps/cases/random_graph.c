#include "cases/random_graph.h"

#include <string.h>
#include <xxhash.h>

#include "check/graph_check.h"

enum {
  EXACT_LIMIT = 256,  // bf16 holds every whole number up to it
  DATA_BOUND = 3,     // of inputs and addends
  TERMS = 3,          // the weights of a column that are not 0, each of which is 1 or -1
  MAX_INPUTS = 4,
  // The most that a node does to a bound: a product with a bias and a residual, or a gradient.
  GROWTH = 4,
};

typedef struct grower {
  random_graph *graph;
  problem dice;  // only its generator
  int64_t size;
  int32_t node, input_count;
  tenon_status status;  // the first failure, after which nothing is added

  // Of the last node.
  graph_value *last;
  bool can_absorb;
  const tenon_value *pool_index;  // if it is a pooling
  tenon_pool_attrs pool;
} grower;

// An input of a node: a value of the graph, a constant, or neither where it is absent.
typedef struct operand {
  graph_value *from;
  const tenon_value *constant;
} operand;

static int64_t between(grower *at, int64_t least, int64_t most) {
  return least + random_below(&at->dice, most - least + 1);
}

static bool chance(grower *at, int32_t percent) {
  return random_below(&at->dice, 100) < percent;
}

static bool succeeds(grower *at, tenon_status status) {
  if (at->status == TENON_OK) at->status = status;
  return at->status == TENON_OK;
}

// With a `depth` of 0, small whole numbers. Otherwise weights, whose columns have that many
// elements, `stride` apart.
static void *draw_data(grower *at, const tenon_type *type, int64_t depth, int64_t stride,
                       tenon_tensor *out) {
  if (!succeeds(at, tenon_tensor_describe(type, out))) return nullptr;
  double *values = pool_zeros(&at->graph->owner, out->elements, sizeof(double));
  void *data = pool_take(&at->graph->owner, out->bytes);
  if (values == nullptr || data == nullptr) {
    succeeds(at, out_of_memory());
    return nullptr;
  }
  for (int64_t i = 0; i < out->elements; i++) {
    if (depth == 0) values[i] = (double)between(at, -DATA_BOUND, DATA_BOUND);
    for (int32_t term = 0; depth > 0 && i / stride % depth == 0 && term < TERMS; term++) {
      const int64_t row = between(at, 0, depth - 1);
      values[i + row * stride] = chance(at, 50) ? 1 : -1;
    }
  }
  tenon_narrow(type->dtype, values, out->elements, data);
  return data;
}

// Some constants come out of a node that changes nothing, which has to be folded.
static operand add_constant(grower *at, tenon_type type, int64_t depth, int64_t stride) {
  tenon_tensor tensor;
  const void *data = draw_data(at, &type, depth, stride, &tensor);
  const tenon_value *made[TENON_MAX_OUTPUTS] = {nullptr};
  if (data == nullptr || !succeeds(at, tenon_module_borrow_constant(at->graph->module, &type, data,
                                                                    tensor.bytes, made)))
    return (operand){nullptr};
  const tenon_node_options folded = {TENON_SIZED(tenon_node_options), .op = "clamp",
                                     .inputs = (const tenon_value *[]){made[0]}, .input_count = 1};
  if (chance(at, 10)) succeeds(at, tenon_function_add_node(at->graph->function, &folded, made));
  return (operand){.constant = made[0]};
}

static operand add_input(grower *at, tenon_type type, int64_t depth, int64_t stride) {
  tenon_tensor tensor;
  graph_value *added = &at->graph->values[at->graph->value_count];
  *added = (graph_value){.data = draw_data(at, &type, depth, stride, &tensor), .bound = DATA_BOUND};
  (void)snprintf(added->name, sizeof added->name, "x%d", ++at->input_count);
  if (added->data == nullptr ||
      !succeeds(at,
                tenon_module_add_placeholder(at->graph->module, added->name, &type, &added->value)))
    return (operand){nullptr};
  added->tensor = tenon_value_tensor(added->value);
  at->graph->value_count++;
  return (operand){added};
}

// An earlier value of this type but for the size along `free_axis`, or else a new input.
static operand find_partner(grower *at, tenon_type type, int32_t free_axis, int64_t bound) {
  graph_value *found = nullptr;
  int64_t count = 0;
  for (graph_value *each = at->graph->values; each < at->graph->values + at->graph->value_count;
       each++) {
    const tenon_type *other = &each->tensor->type;
    bool fits = other->dtype == type.dtype && other->rank == type.rank && each->bound <= bound;
    for (int32_t axis = 0; axis < type.rank; axis++)
      fits &= other->shape[axis] == type.shape[axis] ||
              (axis == free_axis && other->shape[axis] <= at->size);
    if (fits && between(at, 0, count++) == 0) found = each;
  }
  if (found != nullptr && chance(at, 85)) return (operand){found};
  if (free_axis >= 0) type.shape[free_axis] = between(at, 1, 5);
  return add_input(at, type, 0, 0);
}

// Returns the node's second result, if it has one.
static const tenon_value *add_node(grower *at, const char *op, const operand *operands,
                                   int32_t count, const void *attrs, int64_t bound) {
  if (at->status != TENON_OK) return nullptr;
  graph_value *added = &at->graph->values[at->graph->value_count];
  *added = (graph_value){.node = at->node, .bound = bound, .is_output = chance(at, 8)};
  (void)snprintf(added->name, sizeof added->name, "n%d", at->node);
  const tenon_value *inputs[MAX_INPUTS];
  int length = snprintf(added->made_by, sizeof added->made_by, "%s", op);
  for (int32_t i = 0; i < count; i++) {
    graph_value *from = operands[i].from;
    inputs[i] = from != nullptr ? from->value : operands[i].constant;
    if (from != nullptr) from->is_read = true;
    if (inputs[i] == nullptr) continue;
    const char *unnamed = inputs[i] == at->pool_index ? "its index" : "constant";
    length += snprintf(added->made_by + length, sizeof added->made_by - length, "%s%s",
                       i == 0 ? "(" : ", ", from != nullptr ? from->name : unnamed);
  }
  (void)snprintf(added->made_by + length, sizeof added->made_by - length, ")");
  const tenon_node_options options = {TENON_SIZED(tenon_node_options),
                                      .op = op,
                                      .name = added->name,
                                      .inputs = inputs,
                                      .input_count = count,
                                      .attrs = attrs,
                                      .attrs_size = tenon_op_find(op)->attrs_size};
  const tenon_value *results[TENON_MAX_OUTPUTS] = {nullptr};
  if (!succeeds(at, tenon_function_add_node(at->graph->function, &options, results)))
    return nullptr;
  added->value = results[0];
  added->tensor = tenon_value_tensor(results[0]);
  at->graph->value_count++;
  at->last = added;
  at->pool_index = nullptr;
  return results[1];
}

// Returns the bound of what it lets through.
static int64_t draw_clamp(grower *at, int64_t bound, double clamp[2]) {
  const int64_t low = chance(at, 30) ? 0 : -between(at, 2, 20);
  const int64_t high = between(at, 3, 20);
  const bool is_open = bound <= EXACT_LIMIT / GROWTH && chance(at, 30);
  clamp[0] = (double)low;
  clamp[1] = is_open ? INFINITY : (double)high;
  return is_open ? bound : tenon_min(bound, tenon_max(-low, high));
}

static void grow_clamp(grower *at, graph_value *x) {
  tenon_clamp_attrs attrs;
  const int64_t bound = draw_clamp(at, x->bound, attrs.clamp);
  add_node(at, "clamp", &(operand){x}, 1, &attrs, bound);
}

static void grow_add(grower *at, graph_value *x) {
  const tenon_type *type = &x->tensor->type;
  const int64_t form = between(at, 0, 9);
  tenon_type tail = {type->dtype, form < 4 ? 1 : (int32_t)between(at, 1, type->rank)};
  memcpy(tail.shape, type->shape + type->rank - tail.rank, tail.rank * sizeof(int64_t));
  operand both[2] = {{x}};
  if (form < 3 || form == 4) {
    both[1] = add_constant(at, tail, 0, 0);
  } else {
    both[1] = find_partner(at, form == 3 ? tail : *type, -1, EXACT_LIMIT - x->bound);
  }
  const int64_t bound = x->bound + (both[1].from != nullptr ? both[1].from->bound : DATA_BOUND);
  const bool swaps = form > 6;
  add_node(at, "add", (operand[]){both[swaps], both[!swaps]}, 2, nullptr, bound);
}

// The second operand has size 1 along some axes.
static void grow_function(grower *at, graph_value *x) {
  static const tenon_fn functions[] = {TENON_FN_RELU, TENON_FN_NEG, TENON_FN_ABS,
                                       TENON_FN_SUB,  TENON_FN_MIN, TENON_FN_MAX};
  const tenon_elementwise_attrs attrs = {functions[between(at, 0, TENON_COUNT(functions) - 1)]};
  operand both[2] = {{x}};
  int64_t bound = x->bound;
  if (tenon_fn_operands(attrs.fn) == 2) {
    tenon_type type = x->tensor->type;
    for (int32_t axis = 0; axis < type.rank; axis++)
      type.shape[axis] = chance(at, 25) ? 1 : type.shape[axis];
    both[1] = find_partner(at, type, -1, EXACT_LIMIT - x->bound);
    if (both[1].from != nullptr) bound += both[1].from->bound;
  }
  add_node(at, "elementwise", both, tenon_fn_operands(attrs.fn), &attrs, bound);
}

static void grow_gather(grower *at, graph_value *x, int32_t axis) {
  const int64_t size = x->tensor->type.shape[axis];
  int64_t indices[8];
  const int64_t count = between(at, 1, tenon_min(size, TENON_COUNT(indices)));
  for (int64_t i = 0; i < count; i++) indices[i] = between(at, -size, size - 1);
  operand both[2] = {{x}};
  succeeds(at,
           tenon_module_add_constant(at->graph->module, &(tenon_type){TENON_I64, 1, {count}},
                                     indices, count * (int64_t)sizeof(int64_t), &both[1].constant));
  add_node(at, "gather", both, 2, &(tenon_gather_attrs){axis}, x->bound);
}

// A reshape, whose result shares memory with x, or another operator along one axis.
static void grow_move(grower *at, graph_value *x) {
  const tenon_type *type = &x->tensor->type;
  const int32_t axis = (int32_t)between(at, 0, type->rank - 2);
  const int64_t form = between(at, 0, 7);
  tenon_list shape = {type->rank};
  tenon_list order = {type->rank};
  tenon_slice_attrs slice = {{type->rank}, {type->rank}, {type->rank}};
  for (int32_t i = 0; i < type->rank; i++) {
    order.values[i] = i + (i == axis) - (i == axis + 1);
    shape.values[i] = type->shape[order.values[i]];
    slice.start.values[i] = i == axis ? type->shape[i] - 1 : 0;
    slice.step.values[i] = i == axis ? -2 : 1;
    slice.size.values[i] = i == axis ? (type->shape[i] + 1) / 2 : type->shape[i];
  }
  if (form == 0) {
    add_node(at, "transpose", &(operand){x}, 1, &(tenon_transpose_attrs){order}, x->bound);
  } else if (form == 1) {
    add_node(at, "slice", &(operand){x}, 1, &slice, x->bound);
  } else if (form == 2) {
    grow_gather(at, x, axis);
  } else if (form == 3 && type->rank > 2 && type->shape[axis] <= GROWTH) {
    add_node(at, "sum", &(operand){x}, 1, &(tenon_sum_attrs){{1, {axis}}},
             type->shape[axis] * x->bound);
  } else {
    add_node(at, "reshape", &(operand){x}, 1, &(tenon_shape_attrs){shape}, x->bound);
  }
}

// `y` is the result's type.
static void add_layer(grower *at, const char *op, graph_value *x, operand w, tenon_type y,
                      const void *attrs, double clamp[2]) {
  operand inputs[MAX_INPUTS] = {{x}, w};
  int64_t bound = TERMS * x->bound + DATA_BOUND;
  if (chance(at, 35))
    inputs[TENON_INPUT_BIAS] =
        add_constant(at, (tenon_type){y.dtype, 1, {y.shape[y.rank - 1]}}, 0, 0);
  if (chance(at, 15)) inputs[TENON_INPUT_RESIDUAL] = find_partner(at, y, -1, EXACT_LIMIT - bound);
  if (inputs[TENON_INPUT_RESIDUAL].from != nullptr)
    bound += inputs[TENON_INPUT_RESIDUAL].from->bound;
  if (chance(at, 15)) bound = draw_clamp(at, bound, clamp);
  add_node(at, op, inputs, MAX_INPUTS, attrs, bound);
}

// Half of the layers keep their width, so that their results meet again in sums.
static int64_t draw_width(grower *at, int64_t width) {
  return chance(at, 50) ? width : between(at, 1, at->size);
}

static void grow_conv(grower *at, graph_value *x) {
  tenon_conv2d_attrs attrs = TENON_CONV2D_DEFAULTS;
  tenon_type y = x->tensor->type;
  const int64_t channels = y.shape[3];
  attrs.groups = chance(at, 20) ? channels : 1;
  y.shape[3] = attrs.groups > 1 ? channels : draw_width(at, channels);
  tenon_type w = {y.dtype, 4, {y.shape[3], 1, 1, channels / attrs.groups}};
  for (int32_t axis = 0; axis < 2; axis++) {
    attrs.pad[axis] = attrs.pad[axis + 2] = chance(at, 60);
    attrs.stride[axis] = 1 + chance(at, 10);
    w.shape[axis + 1] = 2 * attrs.pad[axis] + 1;
    y.shape[axis + 1] = tenon_ceil_div(y.shape[axis + 1], attrs.stride[axis]);
  }
  const operand weights = add_constant(at, w, w.shape[1] * w.shape[2] * w.shape[3], 1);
  add_layer(at, "conv2d", x, weights, y, &attrs, attrs.clamp);
}

static void grow_product(grower *at, graph_value *x) {
  tenon_type y = x->tensor->type;
  if (y.rank == 4) {
    grow_conv(at, x);
    return;
  }
  const int64_t k = y.shape[y.rank - 1];
  const int64_t n = y.shape[y.rank - 1] = draw_width(at, k);
  if (y.rank == 2) {
    tenon_fully_connected_attrs attrs = TENON_FULLY_CONNECTED_DEFAULTS;
    const operand w = add_constant(at, (tenon_type){y.dtype, 2, {k, n}}, k, n);
    add_layer(at, "fully_connected", x, w, y, &attrs, attrs.clamp);
    return;
  }
  const bool transposes = chance(at, 30);
  const tenon_type b = {y.dtype, 3, {y.shape[0], transposes ? n : k, transposes ? k : n}};
  add_node(at, "matmul", (operand[]){{x}, add_input(at, b, k, transposes ? 1 : n)}, 2,
           &(tenon_matmul_attrs){.transpose_b = transposes}, TERMS * x->bound);
}

static void grow_concat(grower *at, graph_value *x) {
  const tenon_type *type = &x->tensor->type;
  const int32_t axis = chance(at, 70) ? type->rank - 1 : (int32_t)between(at, 0, type->rank - 1);
  const int32_t count = (int32_t)between(at, 2, 3);
  const int64_t place = between(at, 0, count - 1);
  operand parts[3];
  int64_t bound = x->bound;
  for (int32_t i = 0; i < count; i++) {
    parts[i] = i == place ? (operand){x} : find_partner(at, *type, axis, EXACT_LIMIT);
    if (parts[i].from != nullptr) bound = tenon_max(bound, parts[i].from->bound);
  }
  add_node(at, "concat", parts, count, &(tenon_concat_attrs){axis}, bound);
}

// The windows are 2x2, so an element is in at most GROWTH of them.
static void grow_pool(grower *at, graph_value *x) {
  const int64_t stride = 1 + chance(at, 30);
  at->pool = (tenon_pool_attrs){{2, 2}, {stride, stride}, {0, 0, 1, 1}, {1, 1}};
  at->pool_index = add_node(at, "max_pool2d", &(operand){x}, 1, &at->pool, x->bound);
  memcpy(at->pool.input, x->tensor->type.shape, sizeof at->pool.input);
}

static void grow_reduce(grower *at, graph_value *x) {
  tenon_reduce_attrs attrs = TENON_REDUCE_DEFAULTS;
  attrs.over = (tenon_list){1, {between(at, 0, x->tensor->type.rank - 2)}};
  attrs.fn = (tenon_reduction)between(at, TENON_REDUCE_MAX, TENON_REDUCE_AMAX);
  attrs.index = chance(at, 50);
  add_node(at, "reduce", &(operand){x}, 1, &attrs, x->bound);
}

static void grow_convert(grower *at, graph_value *x, tenon_dtype usual) {
  static const tenon_dtype dtypes[] = {TENON_F32, TENON_F16, TENON_BF16};
  const tenon_dtype to = x->tensor->type.dtype != usual ? usual : dtypes[between(at, 0, 2)];
  add_node(at, "convert", &(operand){x}, 1, &(tenon_convert_attrs){to}, x->bound);
}

// Most nodes go on from the last one, and a product is mostly followed by what fuses into it. The
// others branch off, which keeps earlier results alive while the arena is reused around them.
static void grow(grower *at, tenon_dtype usual) {
  graph_value *x = at->last;
  if (chance(at, 25)) x = &at->graph->values[between(at, 0, at->graph->value_count - 1)];
  const tenon_type *type = &x->tensor->type;
  const bool fuses = x == at->last && at->can_absorb && chance(at, 70);
  const int64_t roll = fuses ? between(at, 0, 24) : between(at, 0, 99);
  const bool is_narrow =
      type->shape[type->rank - 1] <= 2 * at->size && x->tensor->elements < 1 << 16;
  at->can_absorb = false;
  if (x->bound > EXACT_LIMIT / GROWTH || (roll >= 17 && roll < 25)) {
    grow_clamp(at, x);
  } else if (x == at->last && at->pool_index != nullptr && roll >= 60) {
    add_node(at, "max_pool2d_grad", (operand[]){{x}, {.constant = at->pool_index}}, 2, &at->pool,
             GROWTH * x->bound);
  } else if ((fuses && roll >= 14) || (roll >= 55 && roll < 60)) {
    grow_function(at, x);
    at->can_absorb = true;
  } else if (roll < 17 || type->rank < 2) {
    grow_add(at, x);
    at->can_absorb = fuses;
  } else if (roll < 35 && is_narrow) {
    grow_concat(at, x);
  } else if (roll < 45 && type->rank == 4) {
    grow_pool(at, x);
  } else if (roll >= 45 && roll < 49 && type->rank > 2) {
    grow_reduce(at, x);
  } else if (roll >= 49 && roll < 55) {
    grow_move(at, x);
  } else if (roll >= 96 || (type->dtype != usual && roll >= 75)) {
    grow_convert(at, x, usual);
  } else {
    grow_product(at, x);
    at->can_absorb = true;
  }
}

static tenon_type draw_first_type(grower *at, tenon_dtype dtype) {
  tenon_type type = {dtype, chance(at, 55) ? 4 : 2 + chance(at, 25)};
  for (int32_t axis = 0; axis < type.rank; axis++) {
    const bool is_side = type.rank == 4 && (axis == 1 || axis == 2);
    const int64_t most = is_side ? 4 + (int64_t)sqrt((double)at->size) : at->size;
    type.shape[axis] = between(at, 1, axis == 0 && type.rank > 2 ? 3 : most);
  }
  return type;
}

tenon_status random_graph_build(const sweep_case *described, uint64_t seed, int32_t nodes,
                                bool exposes_all, random_graph *out) {
  const graph_params *p = (const graph_params *)&described->params;
  *out = (random_graph){.module = nullptr};
  out->values = pool_zeros(&out->owner, 1 + (int64_t)nodes * MAX_INPUTS, sizeof(graph_value));
  if (out->values == nullptr) return out_of_memory();
  TENON_TRY(tenon_module_create(&out->module));
  TENON_TRY(tenon_module_add_function(out->module, &out->function));
  grower at = {out, .dice.random = XXH3_64bits_withSeed(&p->number, sizeof p->number, seed),
               .size = p->size};
  at.last = add_input(&at, draw_first_type(&at, described->dtype), 0, 0).from;
  for (at.node = 1; at.node <= nodes && at.status == TENON_OK && at.last != nullptr; at.node++)
    grow(&at, described->dtype);
  TENON_TRY(at.status);
  for (graph_value *each = out->values; each < out->values + out->value_count; each++) {
    each->is_output = each->node > 0 && (each->is_output || !each->is_read || exposes_all);
    if (each->is_output)
      TENON_TRY(tenon_function_add_output(out->function, each->name, each->value));
  }
  return TENON_OK;
}

void random_graph_free(random_graph *freed) {
  tenon_module_destroy(freed->module);
  pool_free(&freed->owner);
}

static tenon_status validate(const sweep_case *described, problem *none) {
  const graph_params *p = (const graph_params *)&described->params;
  ENSURE(p->nodes >= 1 && p->nodes <= MAX_GRAPH_NODES, "nodes is not from 1 to %d",
         MAX_GRAPH_NODES);
  ENSURE(p->size >= 1 && p->size <= 256, "size is not from 1 to 256");
  ENSURE(described->dtype == TENON_F32 || tenon_dtype_in(described->dtype, TENON_DTYPES_HALF),
         "a graph's dtype is f32, f16 or bf16");
  ENSURE(described->setting_count == 0 && described->limit < 0 && !case_needs_grid(described),
         "a graph makes its own data, so it takes no distribution, quant, limit, inputs or expect");
  return TENON_OK;
}

static const graph_params defaults = {.nodes = 12, .size = 24};
static const tenon_field fields[] = {TENON_INT_FIELD(graph_params, number, 1, 0),
                                     TENON_INT_FIELD(graph_params, nodes, 1, 1),
                                     TENON_INT_FIELD(graph_params, size, 1, 1)};
static const tenon_op_info info = {
    .name = "graph", .summary = "a random graph, which reaches fusion and buffer reuse"};

const case_builder graph_cases = {"graph",
                                  PARAMS(fields, defaults),
                                  .required = TENON_NAMES("number"),
                                  .describe = validate,
                                  .info = &info,
                                  .check = check_random_graph};
