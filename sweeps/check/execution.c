#include "check/execution.h"

#include <string.h>

#include "check/error_map.h"

// More inputs than this share one buffer, since a process can map only so many areas.
enum { MOST_APART = 1024 };
// From this size on, making an input read-only is quicker than comparing it afterwards.
enum { LEAST_SEALED = 1 << 20 };
enum { WORKSPACE_ALIGNMENT = 64, NOT_A_NUMBER = 0xff, LARGE_NUMBER = 0x47 };

tenon_status execution_compile(const trial *source, tenon_backend *backend, const char *variant,
                               char *last_words, execution *out) {
  const tenon_compile_options options = {TENON_SIZED(tenon_compile_options), .variant = variant};
  *out = (execution){.source = source, .backend = backend, .last_words = last_words};
  slots_watch(source->constants, (slot_list){nullptr}, last_words, FAULT_SIZE);
  return tenon_compile(source->graph.function, backend, &options, &out->executable);
}

void execution_free(execution *freed) {
  tenon_context_destroy(freed->context);
  tenon_executable_destroy(freed->executable);
  slots_watch((slot_list){nullptr}, (slot_list){nullptr}, nullptr, 0);
  for (int32_t i = 0; i < freed->slot_count; i++) slot_free(&freed->slots[i]);
  pool_free(&freed->owner);
}

static const storage *storage_of(const execution *run) {
  return run->source->problem.storage;
}

static bool is_in_place(const execution *run) {
  return storage_of(run) != nullptr && storage_of(run)->in_place;
}

// The problem whose tensors are the function's ports.
static const problem *node_of(const execution *run) {
  return storage_of(run) != nullptr ? &storage_of(run)->node : &run->source->problem;
}

static const tenon_tensor *tensor_of(const execution *run, const operand *asked) {
  return asked->input != nullptr ? &asked->input->tensor
                                 : &run->source->problem.outputs[asked->output];
}

static port_name port_of(const execution *run, const operand *asked, int32_t part) {
  const problem *node = node_of(run);
  const int64_t index =
      asked->input != nullptr ? asked->input - run->source->problem.inputs : asked->output;
  return name_in_clone(
      asked->input != nullptr ? node->inputs[index + part].name : node->op->outputs[index + part],
      asked->clone);
}

static void add_operand(execution *run, operand added) {
  const storage *stored = storage_of(run);
  const bool is_input = added.input != nullptr;
  int64_t bytes = tensor_of(run, &added)->bytes;
  added.slots = &run->slots[run->slot_count];
  added.slot_count = 1;
  if (stored != nullptr) {
    bytes = is_input ? stored->node.inputs[0].tensor.bytes : stored->node.outputs[0].bytes;
    added.slot_count += (is_input ? stored->in : stored->out).is_planar;
  }
  const bool is_alias = !is_input && is_in_place(run);
  if (is_alias) added.slots = run->operands[added.clone].slots;
  for (int32_t part = 0; part < added.slot_count && !is_alias; part++) {
    slot *made = &run->slots[run->slot_count++];
    *made =
        (slot){.role = is_input && !is_in_place(run) ? SLOT_INPUT : SLOT_OUTPUT, .bytes = bytes};
    memcpy(made->name, port_of(run, &added, part).text, sizeof made->name);
  }
  run->operands[run->operand_count++] = added;
}

// Lists the inputs of all clones, then their outputs, then the workspace.
static tenon_status list_operands(execution *run) {
  const problem *drawn = &run->source->problem;
  const int32_t clones = run->source->clones;
  const int64_t most = (int64_t)clones * (drawn->input_count + drawn->output_count);
  run->operands = pool_take(&run->owner, most * (int64_t)sizeof(operand));
  run->slots = pool_take(&run->owner, (2 * most + 1) * (int64_t)sizeof(slot));
  if (run->operands == nullptr || run->slots == nullptr) return out_of_memory();
  for (int32_t clone = 0; clone < clones; clone++) {
    for (int32_t i = 0; i < drawn->input_count; i++) {
      if (is_port(&drawn->inputs[i])) add_operand(run, (operand){&drawn->inputs[i], 0, clone});
    }
  }
  for (int32_t clone = 0; clone < clones; clone++) {
    for (int32_t i = 0; i < drawn->output_count; i++)
      add_operand(run, (operand){nullptr, i, clone});
  }
  run->slots[run->slot_count++] =
      (slot){"the workspace", SLOT_WORKSPACE,
             tenon_round_up(tenon_executable_arena_bytes(run->executable), WORKSPACE_ALIGNMENT)};
  return TENON_OK;
}

// Many inputs mostly lie
// in one buffer, a function's arena, so real data is bound that way.
static tenon_status place_slots(execution *run, workbench *bench) {
  const problem *drawn = &run->source->problem;
  int32_t together = 0;
  while (run->slots[together].role == SLOT_INPUT) together++;
  if (together <= MOST_APART && !(drawn->op->variadic && drawn->kind == DATA_REAL)) together = 0;
  int32_t area_number = run->source->constants.count;
  slot *workspace = &run->slots[run->slot_count - 1];
  TENON_TRY(slots_place(workspace, 1, drawn->kind == DATA_EXACT ? WORKSPACE_ALIGNMENT : 0, bench,
                        area_number++, run->backend));
  if (together > 0)
    TENON_TRY(slots_place(run->slots, together, 0, bench, area_number++, run->backend));
  for (const operand *each = run->operands; each < run->operands + run->operand_count; each++) {
    for (int32_t part = 0; part < each->slot_count; part++) {
      if (each->slots[part].buffer != nullptr) continue;
      TENON_TRY(slots_place(&each->slots[part], 1, misalignment(drawn, tensor_of(run, each)), bench,
                            area_number++, run->backend));
    }
  }
  return tenon_context_create_in(run->executable, workspace->buffer, workspace->offset,
                                 &run->context);
}

static view side_view(const execution *run, const operand *held, const tenon_fft_layout *side) {
  return layout_view(side, tensor_of(run, held)->type.dtype, held->slots[0].data,
                     held->slots[held->slot_count - 1].data);
}

static tenon_status bind_operands(execution *run) {
  const storage *stored = storage_of(run);
  for (operand *each = run->operands; each < run->operands + run->operand_count; each++) {
    for (int32_t part = 0; part < each->slot_count; part++) {
      TENON_TRY(tenon_bind_buffer(run->context, port_of(run, each, part).text,
                                  each->slots[part].buffer, each->slots[part].offset));
    }
    each->view = stored != nullptr
                     ? side_view(run, each, each->input != nullptr ? &stored->in : &stored->out)
                     : packed_view(tensor_of(run, each), each->slots->data);
    if (each->input == nullptr && each->clone == 0) run->results[each->output] = each->view;
  }
  return TENON_OK;
}

// The values of an operand's slots that are not among those of `covered`.
static int64_t gap_count(const operand *held, const view *covered) {
  return held->slot_count * held->slots->bytes / covered->size - covered->values;
}

// What memory holds that a kernel must not read, or has yet to write.
static uint8_t poison_of(const execution *run, const operand *held) {
  const bool holds_input = held != nullptr && (held->input != nullptr || is_in_place(run));
  return holds_input || run->source->problem.kind == DATA_EXACT ? NOT_A_NUMBER : LARGE_NUMBER;
}

TENON_VECTORIZED static void invert(const uint8_t *restrict from, int64_t bytes,
                                    uint8_t *restrict to) {
  for (int64_t i = 0; i < bytes; i++) to[i] = (uint8_t)~from[i];
}

// An output starts with every bit wrong, so an element that is not written cannot pass. Where it
// has a layout, it starts as poison.
static void load_operand(const execution *run, const operand *loaded) {
  const trial *source = run->source;
  const problem_input *from = loaded->input;
  if (from == nullptr && is_in_place(run)) return;
  if (from == nullptr && loaded->output == 0) from = old_output(&source->problem);
  if (from == nullptr && storage_of(run) == nullptr && !source->is_refused) {
    invert(source->reference[loaded->output], loaded->slots->bytes, (uint8_t *)loaded->slots->data);
    return;
  }
  for (int32_t part = 0; part < loaded->slot_count; part++) {
    if (from == nullptr || gap_count(loaded, &loaded->view) != 0 || source->overlaps)
      slot_fill(&loaded->slots[part], poison_of(run, loaded));
  }
  if (from != nullptr) view_write(&loaded->view, from->tensor.data);
}

// A second run finds the inputs as they were, and the workspace as the first left it.
static tenon_status load_and_run(const execution *run, bool is_first) {
  const slot *end = run->slots + run->slot_count - !is_first;
  for (const operand *each = run->operands; each < run->operands + run->operand_count; each++) {
    if (is_first || each->slots->role == SLOT_OUTPUT) load_operand(run, each);
  }
  if (is_first) slot_fill(end - 1, poison_of(run, nullptr));
  for (slot *each = run->slots; each < end; each++) {
    if (is_first || each->role == SLOT_OUTPUT) TENON_TRY(slot_upload(each));
    if (is_first && each->role == SLOT_INPUT && each->is_alone && !each->on_device &&
        each->bytes >= LEAST_SEALED)
      slot_seal(each);
  }
  TENON_TRY(tenon_run(run->context));
  for (const slot *each = run->slots; each < end; each++) {
    if (is_first || each->role == SLOT_OUTPUT) TENON_TRY(slot_download(each));
  }
  return TENON_OK;
}

tenon_status execution_run(execution *run, workbench *bench) {
  TENON_TRY(list_operands(run));
  TENON_TRY(place_slots(run, bench));
  TENON_TRY(bind_operands(run));
  slots_watch(run->source->constants, (slot_list){run->slots, run->slot_count}, run->last_words,
              FAULT_SIZE);
  return load_and_run(run, true);
}

// The values in an operand's slots that are poison, less those of `covered`.
static int64_t poison_between(const execution *run, const operand *held, const view *covered) {
  int64_t count = -view_count(covered, poison_of(run, held));
  for (const slot *each = held->slots; each < held->slots + held->slot_count; each++) {
    const view all = {each->data, nullptr, covered->size, each->bytes / covered->size, true};
    count += view_count(&all, poison_of(run, held));
  }
  return count;
}

// In place, the complex side covers the real one and the padding of its rows.
static bool has_intact_gaps(const execution *run, const operand *held, char *fault) {
  const storage *stored = storage_of(run);
  if (stored == nullptr || (held->input != nullptr && run->source->overlaps)) return true;
  const view covered =
      stored->in_place && stored->in.is_complex ? side_view(run, held, &stored->in) : held->view;
  const int64_t gaps = gap_count(held, &covered);
  const int64_t changed = gaps > 0 ? gaps - poison_between(run, held, &covered) : 0;
  if (changed == 0) return true;
  (void)snprintf(fault, FAULT_SIZE,
                 "a stray write changed %" PRId64 " of the %" PRId64
                 " values in the gaps between the elements of %s",
                 changed, gaps, port_of(run, held, 0).text);
  return false;
}

static bool is_unchanged(const execution *run, const operand *held, char *fault) {
  const int64_t at = view_difference(&held->view, held->input->tensor.data);
  if (at < 0) return true;
  char place[FAULT_SIZE - 32];
  print_position(place, sizeof place, port_of(run, held, 0).text, &held->input->tensor.type, at);
  (void)snprintf(fault, FAULT_SIZE, "the run changed its input %s", place);
  return false;
}

static uint64_t hash_outputs(const execution *run, int32_t clone) {
  const int32_t count = run->source->problem.output_count;
  const operand *first =
      run->operands + run->operand_count - (int64_t)(run->source->clones - clone) * count;
  uint64_t hash = 0;
  for (int32_t i = 0; i < count; i++) hash = view_hash(&first[i].view, hash);
  return hash;
}

// The first clone from `first` on whose results do not have this hash, or -1.
static int32_t odd_clone(const execution *run, int32_t first, uint64_t hash) {
  for (int32_t clone = first; clone < run->source->clones; clone++) {
    if (hash_outputs(run, clone) != hash) return clone;
  }
  return -1;
}

static bool is_sealed(const operand *asked) {
  return asked->slots[0].is_sealed && asked->slots[asked->slot_count - 1].is_sealed;
}

bool execution_is_clean(const execution *run, char fault[FAULT_SIZE]) {
  for (int32_t i = 0; i < run->slot_count; i++) {
    if (!slot_check(&run->slots[i], fault, FAULT_SIZE)) return false;
  }
  for (const operand *each = run->operands; each < run->operands + run->operand_count; each++) {
    if (each->input != nullptr && (is_in_place(run) || is_sealed(each))) continue;
    if (each->input != nullptr && !is_unchanged(run, each, fault)) return false;
    if (!has_intact_gaps(run, each, fault)) return false;
  }
  const int32_t odd = run->source->clones > 1 ? odd_clone(run, 1, hash_outputs(run, 0)) : -1;
  if (odd >= 0) {
    (void)snprintf(fault, FAULT_SIZE, "clone %d of %d gave other bits than the first", odd + 1,
                   run->source->clones);
  }
  return odd < 0;
}

tenon_status execution_repeat(const execution *run, char fault[FAULT_SIZE]) {
  const uint64_t hash = hash_outputs(run, 0);
  TENON_TRY(load_and_run(run, false));
  if (odd_clone(run, 0, hash) >= 0)
    (void)snprintf(fault, FAULT_SIZE, "a second run on the same inputs gave other bits");
  return TENON_OK;
}

static tenon_status time_batch(tenon_context *context, int64_t runs, double *out_seconds) {
  const double start = seconds_now();
  for (int64_t i = 0; i < runs; i++) TENON_TRY(tenon_submit(context));
  TENON_TRY(tenon_wait(context));
  *out_seconds = seconds_now() - start;
  return TENON_OK;
}

tenon_status context_time(tenon_context *context, double *out_seconds) {
  enum { SAMPLES = 5 };
  const double least_batch = 1e-3;
  double samples[SAMPLES];
  int64_t runs = 1;
  // The first batch warms up, and is not trusted to be long enough.
  TENON_TRY(time_batch(context, runs, &samples[0]));
  for (;; runs *= 4) {
    TENON_TRY(time_batch(context, runs, &samples[0]));
    if (samples[0] >= least_batch) break;
  }
  for (int32_t i = 1; i < SAMPLES; i++) TENON_TRY(time_batch(context, runs, &samples[i]));
  *out_seconds = median(samples, SAMPLES) / (double)runs;
  return TENON_OK;
}

tenon_status execution_time(const execution *timed, double *out_seconds) {
  TENON_TRY(context_time(timed->context, out_seconds));
  *out_seconds /= timed->source->clones;
  return TENON_OK;
}
