// Nodes that need no step, because their result can be the very memory of their inputs: a view, and
// a concat whose inputs are written straight into it.
#include "executable.h"
#include "ops/op.h"

static bool is_piece(const tenon_executable *executable, const tenon_tensor *tensor) {
  return placement_of(executable, tensor)->joined_bytes > tensor->bytes;
}

// It fails where both sides have a place of their own to be in.
static bool share_view(const tenon_executable *executable, const node *view) {
  tenon_tensor *input = view->inputs[0];
  placement *from = placement_of(executable, input);
  placement *to = placement_of(executable, view->outputs[0]);
  if (value_of(input)->kind == VALUE_CONSTANT ||
      (to->port != nullptr && (from->port != nullptr || is_piece(executable, input))))
    return false;
  if (to->port != nullptr) from->port = to->port;
  from->is_read |= to->is_read;
  to->viewed = from;
  to->start = start_of(executable, input);
  return true;
}

// Whether an input's bytes are the result's, and are free to be put there.
static bool claim_piece(const tenon_executable *executable, const node *concat, int32_t index) {
  tenon_tensor *input = concat->inputs[index];
  placement *place = placement_of(executable, input);
  const tenon_scaling *scaling = &concat->abi.scaling;
  const bool is_repeated = place->claimant == concat;
  place->claimant = concat;
  return !is_repeated && value_of(input)->kind == VALUE_RESULT && place->port == nullptr &&
         !is_piece(executable, input) &&
         (scaling->count == 0 || (scaling->multipliers[index] == 1 &&
                                  input->type.quantization.zero_point == scaling->zero_point));
}

static bool share_pieces(const tenon_executable *executable, const node *concat) {
  const tenon_tensor *result = concat->outputs[0];
  for (int64_t axis = 0; axis < ((const tenon_concat_attrs *)concat->attrs)->axis; axis++) {
    if (result->type.shape[axis] != 1) return false;
  }
  for (int32_t i = 0; i < concat->abi.input_count; i++) {
    if (concat->inputs[i]->bytes > 0 && !claim_piece(executable, concat, i)) return false;
  }
  placement *whole = placement_of(executable, result);
  for (int32_t i = 0; i < concat->abi.input_count; i++) {
    if (concat->inputs[i]->bytes == 0) continue;
    placement *piece = placement_of(executable, concat->inputs[i]);
    piece->viewed = whole;
    piece->start = whole->joined_bytes;
    whole->joined_bytes += concat->inputs[i]->bytes;
  }
  return true;
}

bool share_memory(const tenon_executable *executable, const node *candidate) {
  if (candidate->op == &op_concat) return share_pieces(executable, candidate);
  return candidate->op->is_view && share_view(executable, candidate);
}

// A concat is after its pieces, so going backwards each chain is already short.
void shorten_views(const tenon_executable *executable) {
  for (const node *each = executable->function->last; each != nullptr; each = each->previous) {
    for (int32_t i = 0; i < each->abi.output_count; i++) {
      placement *own = &executable->placements[value_of(each->outputs[i])->index];
      if (own->viewed == nullptr) continue;
      own->start = start_of(executable, each->outputs[i]);
      own->viewed = placement_of(executable, each->outputs[i]);
    }
  }
}
