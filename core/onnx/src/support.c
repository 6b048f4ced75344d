// Holds a model against the table of importers, and lists all that is missing in one message.
#include <stdarg.h>
#include <string.h>

#include "importers.h"

typedef struct shortfall {
  char text[3072];
  size_t length;
  bool is_cut;
} shortfall;

// Each thing is listed once.
TENON_PRINTF(2) static void miss(shortfall *missing, const char *format, ...) {
  char item[256] = " ";
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(item + 1, sizeof item - 2, format, arguments);
  va_end(arguments);
  const size_t length = strlen(item) + 1;
  item[length - 1] = ';';
  item[length] = '\0';
  for (const char *at = missing->text; (at = strstr(at, item)) != nullptr; at++) {
    if (at == missing->text || at[-1] == ';') return;
  }
  missing->is_cut |= missing->length + length >= sizeof missing->text;
  if (missing->is_cut) return;
  memcpy(missing->text + missing->length, item, length + 1);
  missing->length += length;
}

static void check_element_type(shortfall *missing, int64_t element_type) {
  static const char *const names[] = {"undefined",      [4] = "uint16",  "int16",
                                      [8] = "string",   [12] = "uint32", "uint64",
                                      "complex64",      "complex128",    [17] = "float8e4m3fn",
                                      "float8e4m3fnuz", "float8e5m2",    "float8e5m2fnuz",
                                      "uint4",          "int4"};
  if (find_dtype(element_type, &(tenon_dtype){TENON_F32})) return;
  if (element_type >= 0 && element_type < TENON_COUNT(names)) {
    miss(missing, "tensors of type %s", names[element_type]);
  } else {
    miss(missing, "tensors of type %" PRId64, element_type);
  }
}

static void check_port(shortfall *missing, const Onnx__ValueInfoProto *port) {
  if (port->type != nullptr && port->type->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE) {
    check_element_type(missing, port->type->tensor_type->elem_type);
  } else {
    miss(missing, "inputs and outputs that are not declared as tensors");
  }
}

const Onnx__AttributeProto *find_attribute(const model_node *node, const char *name) {
  for (size_t i = 0; i < node->proto->n_attribute; i++) {
    if (strcmp(text_or_empty(node->proto->attribute[i]->name), name) == 0)
      return node->proto->attribute[i];
  }
  return nullptr;
}

// Returns what follows an attribute's name in an importer's list, or nullptr.
static const char *find_form(const char *list, const char *name) {
  for (const char *at = list; *at != '\0'; at += strspn(at, " ")) {
    const size_t length = strcspn(at, ":");
    if (length == strlen(name) && strncmp(at, name, length) == 0) return at + length;
    at += strcspn(at, " ");
  }
  return nullptr;
}

// `choices` is "=A|B", up to a space.
static bool is_choice(const char *choices, const char *value, size_t length) {
  for (const char *at = choices; *at == '=' || *at == '|'; at += strcspn(at, "| ")) {
    at++;
    if (strcspn(at, "| ") == length && memcmp(at, value, length) == 0) return true;
  }
  return false;
}

static tenon_status check_attribute(shortfall *missing, const model_node *node,
                                    const Onnx__AttributeProto *attribute) {
  // Indexed by ONNX's numbers for the types of attributes.
  static const char kinds[] = "?fist?FI";
  const char *name = text_or_empty(attribute->name);
  const char *form = find_form(text_or_empty(node->importer->attributes), name);
  if (form == nullptr) {
    miss(missing, "attribute '%.60s' of %s", name, node->info.op);
    return TENON_OK;
  }
  ENSURE(find_attribute(node, name) == attribute, "it has the attribute '%s' twice", name);
  const char kind = form[1];
  ENSURE((size_t)attribute->type < strlen(kinds) &&
             kinds[attribute->type] == (kind == 'd' ? 'i' : kind),
         "its attribute '%s' has the wrong type", name);
  if (kind == 'd') check_element_type(missing, attribute->i);
  if (kind == 't' && attribute->t != nullptr) check_element_type(missing, attribute->t->data_type);
  if (strcmp(name, "kernel_shape") == 0 && attribute->n_ints > 2)
    miss(missing, "%s in %zu dimensions", node->info.op, attribute->n_ints);
  if (form[2] != '=') return TENON_OK;
  char value[64] = "";
  if (kind == 'i') (void)snprintf(value, sizeof value, "%" PRId64, attribute->i);
  if (kind == 's' && attribute->s.len > 0)
    memcpy(value, attribute->s.data, tenon_min((int64_t)attribute->s.len, sizeof value - 1));
  if (!is_choice(form + 2, value, kind == 's' ? attribute->s.len : strlen(value)))
    miss(missing, "%s=%s of %s", name, value, node->info.op);
  return TENON_OK;
}

static bool is_standard(const char *domain) {
  return text_or_empty(domain)[0] == '\0' || strcmp(domain, "ai.onnx") == 0;
}

static tenon_status check_inputs(const model_node *node) {
  const char *roles = node->importer->inputs;
  const bool is_variadic = strchr(roles, '+') != nullptr;
  const int64_t least =
      is_variadic ? tenon_max(node->input_count, 1) : (int64_t)strcspn(roles, "|");
  for (int64_t i = 0; i < least; i++)
    ENSURE(i < node->input_count && node->inputs[i] != ABSENT, "its input %" PRId64 " is missing",
           i);
  ENSURE(node->input_count == 0 || input_role(node->importer, node->input_count - 1) != '\0',
         "it has too many inputs");
  ENSURE(node->output_count > 0, "it has no output");
  return TENON_OK;
}

static tenon_status check_node(const tenon_onnx_model *model, shortfall *missing,
                               model_node *node) {
  const char *domain = node->proto->domain;
  node->importer = is_standard(domain) ? find_importer(node->info.op) : nullptr;
  if (node->importer == nullptr) {
    miss(missing, "operator %.60s%s%.60s", is_standard(domain) ? "" : domain,
         is_standard(domain) ? "" : ".", node->info.op);
    return TENON_OK;
  }
  if (model->opset < node->importer->since) {
    miss(missing, "operator %s before opset %" PRId64, node->info.op, node->importer->since);
    return TENON_OK;
  }
  for (size_t i = 0; i < node->proto->n_attribute; i++)
    TENON_TRY(check_attribute(missing, node, node->proto->attribute[i]));
  for (int64_t i = 1 + node->importer->more_outputs; i < node->output_count; i++) {
    if (node->outputs[i] != ABSENT && model->values[node->outputs[i]].is_read)
      miss(missing, "output %" PRId64 " of %s", i, node->info.op);
  }
  return check_inputs(node);
}

tenon_status check_support(tenon_onnx_model *model) {
  const Onnx__GraphProto *graph = model->proto->graph;
  shortfall missing = {.length = 0};
  for (size_t i = 0; i < model->proto->n_opset_import; i++) {
    const Onnx__OperatorSetIdProto *set = model->proto->opset_import[i];
    if (is_standard(set->domain)) model->opset = set->version;
  }
  if (model->opset > LAST_OPSET)
    miss(&missing, "opset %" PRId64 " (the newest is %d)", model->opset, LAST_OPSET);
  for (model_node *each = model->nodes; each < model->nodes + model->node_count; each++) {
    ENSURE(model->opset > 0 || !is_standard(each->proto->domain),
           "it names no opset for the standard operators, so it may be cut off");
    TENON_TRY(in_context(check_node(model, &missing, each), "node '%.200s' (%.60s)",
                         each->info.name, each->info.op));
  }
  for (size_t i = 0; i < graph->n_input; i++) check_port(&missing, graph->input[i]);
  for (size_t i = 0; i < graph->n_output; i++) check_port(&missing, graph->output[i]);
  for (const model_value *each = model->values; each < model->values + model->value_count; each++) {
    if (each->initializer != nullptr && each->is_read)
      check_element_type(&missing, each->initializer->data_type);
  }
  if (graph->n_sparse_initializer > 0) miss(&missing, "sparse initializers");
  if (missing.length == 0) return TENON_OK;
  return tenon_fail(TENON_UNSUPPORTED, "not supported:%.*s%s", (int)missing.length - 1,
                    missing.text, missing.is_cut ? "; and more" : "");
}
