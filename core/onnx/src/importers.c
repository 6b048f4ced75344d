// Finding an importer, and reading the node that it is given.
#include "importers.h"

#include <string.h>

static const importer *const tables[] = {
    arithmetic_importers, movement_importers,     normalization_importers,
    product_importers,    quantization_importers, reduction_importers,
    shape_importers,      signal_importers,       window_importers};

const importer *find_importer(const char *op) {
  for (int32_t i = 0; i < TENON_COUNT(tables); i++) {
    for (const importer *row = tables[i]; row->op != nullptr; row++) {
      if (strcmp(row->op, op) == 0) return row;
    }
  }
  return nullptr;
}

char input_role(const importer *row, int64_t index) {
  const char *role = row->inputs;
  for (; *role != '\0'; role++) {
    if (*role == '+') return role[-1];
    if (*role != '|' && index-- == 0) break;
  }
  return *role;
}

operand *input(const builder *b, int64_t index) {
  const model_node *node = b->node;
  if (index < 0 || index >= node->input_count || node->inputs[index] == ABSENT) return nullptr;
  return b->values[node->inputs[index]];
}

bool is_wanted(const builder *b, int64_t output) {
  const model_node *node = b->node;
  return output < node->output_count && node->outputs[output] != ABSENT &&
         b->readers[node->outputs[output]] > 0;
}

// Where a node hands its input on, the readers of both names count.
void set_output(builder *b, int64_t output, operand *y) {
  if (!is_wanted(b, output)) return;
  b->values[b->node->outputs[output]] = y;
  y->readers += b->readers[b->node->outputs[output]];
}

int64_t int_attribute(const builder *b, const char *name, int64_t otherwise) {
  const Onnx__AttributeProto *found = find_attribute(b->node, name);
  return found != nullptr ? found->i : otherwise;
}

double real_attribute(const builder *b, const char *name, double otherwise) {
  const Onnx__AttributeProto *found = find_attribute(b->node, name);
  return found != nullptr ? found->f : otherwise;
}

bool attribute_is(const builder *b, const char *name, const char *word) {
  const Onnx__AttributeProto *found = find_attribute(b->node, name);
  return found != nullptr && found->s.len == strlen(word) &&
         memcmp(found->s.data, word, found->s.len) == 0;
}

integers integers_from(builder *b, const char *attribute, int64_t index) {
  const Onnx__AttributeProto *found =
      attribute != nullptr ? find_attribute(b->node, attribute) : nullptr;
  operand *x = input(b, index);
  if (found != nullptr && x != nullptr)
    (void)fail(b, TENON_INVALID, "'%s' is both an attribute and an input", attribute);
  if (found != nullptr) return (integers){found->ints, (int64_t)found->n_ints, true};
  if (x == nullptr) return (integers){nullptr};
  if (x->type.rank > 1 || (x->type.dtype != TENON_I32 && x->type.dtype != TENON_I64)) {
    (void)fail(b, TENON_INVALID, "input %" PRId64 " is %s, but must be a list of integers", index,
               print_type(&x->type).text);
  }
  x = converted(b, x, TENON_I64, nullptr);
  return (integers){x->data, b->status == TENON_OK ? x->elements : 0, true};
}

double number_of(builder *b, const operand *x) {
  double number = 0;
  if (x->elements == 1) {
    tenon_widen(x->type.dtype, x->data, 1, &number);
  } else {
    (void)fail(b, TENON_INVALID, "%s is given where one number belongs", print_type(&x->type).text);
  }
  return number;
}

tenon_list as_list(builder *b, integers values) {
  tenon_list list = {};
  if (values.count > TENON_MAX_RANK) {
    (void)fail(b, TENON_UNSUPPORTED, "%" PRId64 " axes are over the limit of %d", values.count,
               TENON_MAX_RANK);
    return list;
  }
  for (; list.count < values.count; list.count++)
    list.values[list.count] = values.values[list.count];
  return list;
}

int32_t resolve_axis(builder *b, int64_t axis, int32_t rank) {
  if (axis >= -rank && axis < rank) return (int32_t)(axis < 0 ? axis + rank : axis);
  (void)fail(b, TENON_INVALID, "a tensor of rank %d has no axis %" PRId64, rank, axis);
  return 0;
}

uint32_t resolve_axes(builder *b, integers axes, int32_t rank) {
  uint32_t set = 0;
  for (int64_t i = 0; i < axes.count; i++) {
    const uint32_t bit = 1U << resolve_axis(b, axes.values[i], rank);
    if ((set & bit) != 0)
      (void)fail(b, TENON_INVALID, "axis %" PRId64 " comes twice", axes.values[i]);
    set |= bit;
  }
  return set;
}
