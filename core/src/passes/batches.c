// Takes a large batch through a stretch of nodes in parts, so that what one node writes is still in
// the cache when the next reads it. The batch is the first axis. As the pass goes on, a value's
// `uses` are only those that are still to come.
#include "host/tuning.h"
#include "passes/rewrite.h"

enum { MOST_PARTS = 64, LOOKAHEAD = 4 };

static int64_t batch_of(const tenon_tensor *tensor) {
  return tensor->type.rank > 0 ? tensor->type.shape[0] : 1;
}

static bool is_elementwise(const node *asked) {
  return tenon_chain_of(asked->abi.op, asked->attrs).count > 0;
}

// Whether an input is split with the result, or else is the same for every part.
static bool is_batched(const node *reader, int32_t index) {
  const tenon_tensor *input = reader->inputs[index];
  if (input == nullptr) return false;
  if (is_elementwise(reader))
    return input->type.rank == reader->outputs[0]->type.rank && batch_of(input) > 1;
  return index == 0 || reader->op == &op_concat ||
         (reader->op == &op_conv2d && index == TENON_INPUT_RESIDUAL);
}

static bool keeps_items_apart(const node *asked) {
  const op_descriptor *op = asked->op;
  if (op == &op_max_pool2d) return value_of(asked->outputs[1])->uses == 0;
  if (op == &op_concat) return ((const tenon_concat_attrs *)asked->attrs)->axis > 0;
  if (op == &op_transpose) {
    const tenon_list *order = &((const tenon_transpose_attrs *)asked->attrs)->order;
    return order->values[0] == 0;
  }
  return op == &op_conv2d || op == &op_avg_pool2d || op == &op_convert || op == &op_reshape ||
         is_elementwise(asked);
}

static bool is_separable(const node *asked, int64_t batch) {
  if (asked == nullptr || batch_of(asked->outputs[0]) != batch || !keeps_items_apart(asked) ||
      asked->outputs[0]->type.dtype == TENON_QC8)
    return false;
  for (int32_t i = 0; i < asked->abi.input_count; i++) {
    tenon_tensor *input = asked->inputs[i];
    if (input == nullptr) continue;
    if (is_batched(asked, i) ? batch_of(input) != batch || input->type.dtype == TENON_QC8
                             : batch_of(input) == batch && producer_of(input) != nullptr)
      return false;
  }
  return true;
}

// The bytes that a node touches: for each item, and for each part.
typedef struct traffic {
  int64_t item, part;
} traffic;

static traffic traffic_of(const node *asked) {
  const int64_t batch = batch_of(asked->outputs[0]);
  traffic bytes = {asked->outputs[0]->bytes / batch, 0};
  for (int32_t i = 0; !asked->op->is_view && i < asked->abi.input_count; i++) {
    if (asked->inputs[i] == nullptr) continue;
    if (is_batched(asked, i)) bytes.item += asked->inputs[i]->bytes / batch;
    if (!is_batched(asked, i)) bytes.part += asked->inputs[i]->bytes;
  }
  return bytes;
}

// As many as fit, but so many that reading the weights again costs less than it saves.
static int64_t items_for(const node *asked, int64_t cache_bytes) {
  const traffic bytes = traffic_of(asked);
  const int64_t least = tenon_ceil_div(batch_of(asked->outputs[0]), MOST_PARTS);
  return tenon_max(tenon_max(cache_bytes, bytes.part) / bytes.item, least);
}

static bool is_heavy(const node *asked, int64_t items) {
  const traffic bytes = traffic_of(asked);
  return bytes.part / bytes.item > items;
}

typedef struct stretch {
  node *first, *end;
  int64_t batch, parts;
} stretch;

// It ends where parts can be twice as large. Where no split pays, it has one part.
static stretch find_stretch(node *first, int64_t cache_bytes) {
  stretch found = {first, first->next, batch_of(first->outputs[0]), 1};
  if (found.batch < 2 || !is_separable(first, found.batch)) return found;
  int64_t items = items_for(first, cache_bytes);
  if (items >= found.batch) return found;
  for (node *each = first->next; is_separable(each, found.batch); each = each->next) {
    if (is_heavy(each, items)) break;
    const int64_t own = items_for(each, cache_bytes);
    items = tenon_min(items, own);
    if (own < tenon_min(2 * items, found.batch)) found.end = each->next;
  }
  if (found.end != first->next) found.parts = tenon_ceil_div(found.batch, items);
  return found;
}

// Takes in up to a few more nodes, where that leaves fewer bytes to be joined at the end.
static void extend(stretch *range) {
  int64_t live = 0;
  int64_t least = 0;
  node *each = range->end;
  for (int32_t step = 0; step < LOOKAHEAD && is_separable(each, range->batch) &&
                         !is_heavy(each, tenon_ceil_div(range->batch, range->parts));
       step++, each = each->next) {
    live += each->outputs[0]->bytes;
    for (int32_t i = 0; i < each->abi.input_count; i++) {
      if (each->inputs[i] != nullptr && --value_of(each->inputs[i])->uses == 0 &&
          is_batched(each, i))
        live -= each->inputs[i]->bytes;
    }
    if (live < least) range->end = each->next;
    least = tenon_min(least, live);
  }
  for (const node *left = range->end; left != each; left = left->next) count_reads(left, 1);
}

typedef struct splitter {
  tenon_function *function;
  stretch range;
  tenon_tensor ***pieces;  // by value index, then by part
  region scratch;
} splitter;

static int64_t first_item(const stretch *range, int64_t part) {
  return range->batch * part / range->parts;
}

static tenon_status find_piece(splitter *pass, tenon_tensor *whole, int64_t part,
                               tenon_tensor ***out_piece) {
  tenon_tensor ***pieces = &pass->pieces[value_of(whole)->index];
  if (*pieces == nullptr)
    *pieces = region_allocate(&pass->scratch, pass->range.parts, sizeof(tenon_tensor *));
  if (*pieces == nullptr) return fail_no_memory();
  *out_piece = *pieces + part;
  return TENON_OK;
}

// Replaces `*input` by its piece, which is a slice if it comes from outside the stretch.
static tenon_status take_piece(splitter *pass, int64_t part, tenon_tensor **input) {
  tenon_tensor **piece = nullptr;
  TENON_TRY(find_piece(pass, *input, part, &piece));
  if (*piece == nullptr) {
    tenon_slice_attrs attrs = {{(*input)->type.rank, {first_item(&pass->range, part)}},
                               shape_list(&(*input)->type)};
    attrs.size.values[0] = first_item(&pass->range, part + 1) - attrs.start.values[0];
    node *slice = nullptr;
    TENON_TRY(
        insert_node(pass->function, pass->range.first, NODE("slice", 1, attrs), input, &slice));
    count_reads(slice, -1);
    *piece = slice->outputs[0];
  }
  *input = *piece;
  return TENON_OK;
}

static tenon_status copy_for_part(splitter *pass, const node *whole, int64_t part) {
  tenon_tensor **inputs =
      region_copy(&pass->scratch, whole->inputs, whole->abi.input_count * sizeof(tenon_tensor *));
  if (inputs == nullptr) return fail_no_memory();
  for (int32_t i = 0; i < whole->abi.input_count; i++) {
    if (is_batched(whole, i)) TENON_TRY(take_piece(pass, part, &inputs[i]));
  }
  tenon_node_options options = node_options(whole, nullptr);
  tenon_shape_attrs shape = {shape_list(&whole->outputs[0]->type)};
  shape.to.values[0] = first_item(&pass->range, part + 1) - first_item(&pass->range, part);
  if (whole->op == &op_reshape) options.attrs = &shape;
  node *copy = nullptr;
  tenon_tensor **piece = nullptr;
  TENON_TRY(insert_node(pass->function, pass->range.first, options, inputs, &copy));
  TENON_TRY(find_piece(pass, whole->outputs[0], part, &piece));
  *piece = copy->outputs[0];
  copy->whole_signature = node_signature(&whole->abi);
  return TENON_OK;
}

static tenon_status split(splitter *pass) {
  const stretch *range = &pass->range;
  for (int64_t part = 0; part < range->parts; part++) {
    for (const node *each = range->first; each != range->end; each = each->next)
      TENON_TRY(copy_for_part(pass, each, part));
  }
  for (node *each = range->first; each != range->end; each = each->next) {
    tenon_value *result = value_of(each->outputs[0]);
    if (result->uses == 0) continue;
    const tenon_concat_attrs attrs = {};
    tenon_node_options options = NODE("concat", (int32_t)range->parts, attrs);
    options.name = each->abi.name;
    options.quantization = result->tensor.type.quantization;
    node *concat = nullptr;
    TENON_TRY(
        insert_node(pass->function, range->first, options, pass->pieces[result->index], &concat));
    concat->outputs[0] = each->outputs[0];
  }
  return TENON_OK;
}

static void remove_stretch(splitter *pass) {
  for (node *each = pass->range.first; each != pass->range.end; each = each->next) {
    function_remove_node(pass->function, each);
    pass->pieces[value_of(each->outputs[0])->index] = nullptr;
    for (int32_t i = 0; i < each->abi.input_count; i++) {
      if (each->inputs[i] != nullptr) pass->pieces[value_of(each->inputs[i])->index] = nullptr;
    }
  }
}

tenon_status split_batches(tenon_function *function, int64_t cache_bytes) {
  splitter pass = {function, .range.end = function->first};
  pass.pieces = region_allocate(&pass.scratch, function->module->value_count, sizeof *pass.pieces);
  tenon_status status = pass.pieces != nullptr ? TENON_OK : fail_no_memory();
  while (status == TENON_OK && pass.range.end != nullptr) {
    pass.range = find_stretch(pass.range.end, cache_bytes);
    for (const node *each = pass.range.first; each != pass.range.end; each = each->next)
      count_reads(each, -1);
    if (pass.range.parts == 1) continue;
    extend(&pass.range);
    status = split(&pass);
    remove_stretch(&pass);
  }
  region_release(&pass.scratch);
  drop_dead_nodes(function);
  return status;
}
