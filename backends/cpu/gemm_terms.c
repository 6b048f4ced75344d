// Packing 8-bit weights as the terms of kernels/gemm_terms.h.
#include "kernels/gemm_terms.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gemm_plan.h"

// A term's weights can be negated, so a larger one takes several terms.
enum { MAX_WEIGHT = 127, MAX_TERMS = 3 * TERM_SLICE_WORDS };

#define FIELD_TOPS UINT64_C(0x8000800080008000)

// A byte of B is XORed by `flip`, and then loses `zero`.
typedef struct reading {
  int32_t flip, zero;
} reading;

static reading reading_of(const tenon_type *type) {
  const int32_t flip = type->dtype == TENON_QU8 ? 0 : 0x80;
  return (reading){flip, type->quantization.zero_point + flip};
}

// Four weights that wait for their place in a record.
typedef struct draft {
  int32_t weights[4];
  int32_t word;
  // For each pair of weights, four fields from reach_of: one for each way to invert it and its
  // partner in a couple, or not. The first of a couple has the low bit of the field's number.
  uint64_t as_first[2], as_second[2];
} draft;

typedef struct column_job {
  term_record *record;
  uint32_t constant;
  draft waiting[MAX_TERMS];
  int32_t waiting_count;
  bool only_counts;              // of terms, and not of couples
  int64_t most, terms, coupled;  // of the finished records
} column_job;

// What a pair of weights can add and what it can take away, in 255s, as two bytes. From 128 on that
// is too much.
static uint64_t reach_of(int32_t first, int32_t second) {
  const int32_t up = (abs(first) + abs(second) + first + second) / 2;
  return (uint64_t)(up | (up - first - second) << 8);
}

// Has the top bit of a 16-bit field set where the two together could saturate.
static uint64_t clashes(uint64_t first, uint64_t second) {
  const uint64_t tops = 0x8080808080808080U;
  const uint64_t over = ((first & ~tops) + (second & ~tops)) | first | second;
  return (over | over << 8) & FIELD_TOPS;
}

// Bit i of `inverted` is for pair i.
static void place(column_job *job, const draft *from, int32_t inverted) {
  gemm_term *term = &job->record->terms[job->record->count++];
  term->offset = (uint16_t)((from->word * TERM_COPIES + inverted) * 4 * TERM_ROWS);
  for (int32_t i = 0; i < 4; i++) {
    const int32_t inverts = i & (inverted >> i / 2) & 1;
    term->weights[i] = (int8_t)(from->weights[i] * (1 - 2 * inverts));
    job->constant += (uint32_t)(UINT8_MAX * from->weights[i] * inverts);
  }
}

// Couples the draft after the waiting ones with the first of them that it can, or lets it wait too.
static void couple(column_job *job) {
  draft *next = &job->waiting[job->waiting_count];
  for (int64_t pair = 0; pair < 2; pair++) {
    const uint64_t plain = reach_of(next->weights[2 * pair], next->weights[2 * pair + 1]);
    const uint64_t inverted = reach_of(next->weights[2 * pair], -next->weights[2 * pair + 1]);
    next->as_first[pair] = (plain | inverted << 16) * 0x100000001U;
    next->as_second[pair] = (plain | inverted << 32) * 0x10001U;
  }
  for (draft *other = job->waiting; other < next; other++) {
    const uint64_t safe[2] = {clashes(other->as_first[0], next->as_second[0]) ^ FIELD_TOPS,
                              clashes(other->as_first[1], next->as_second[1]) ^ FIELD_TOPS};
    // One branch that is seldom taken, in place of two that cannot be predicted.
    if ((safe[0] < safe[1] ? safe[0] : safe[1]) == 0) continue;
    const int32_t ways[2] = {__builtin_ctzll(safe[0]) / 16, __builtin_ctzll(safe[1]) / 16};
    place(job, other, ways[0] % 2 + ways[1] % 2 * 2);
    place(job, next, ways[0] / 2 + ways[1] / 2 * 2);
    *other = job->waiting[--job->waiting_count];
    return;
  }
  job->waiting_count++;
}

static void add_word(column_job *job, int32_t word, int32_t weights[4]) {
  do {
    draft *next = &job->waiting[job->waiting_count];
    next->word = word;
    for (int32_t i = 0; i < 4; i++) {
      next->weights[i] = (int32_t)tenon_max(tenon_min(weights[i], MAX_WEIGHT), -MAX_WEIGHT);
      weights[i] -= next->weights[i];
    }
    if (job->only_counts)
      job->record->count++;
    else
      couple(job);
  } while ((weights[0] | weights[1] | weights[2] | weights[3]) != 0);
}

static void finish_record(column_job *job) {
  term_record *record = job->record;
  record->coupled = record->count;
  for (const draft *single = job->waiting; job->waiting_count > 0; job->waiting_count--, single++) {
    const int32_t *weights = single->weights;
    place(job, single,
          (abs(weights[0] + weights[1]) > MAX_WEIGHT) +
              2 * (abs(weights[2] + weights[3]) > MAX_WEIGHT));
  }
  job->most = tenon_max(job->most, record->count);
  job->terms += record->count;
  job->coupled += record->coupled;
}

// Columns count through the whole batch. With a `record_bytes` of 0, the records overwrite each
// other.
static void pack_column(const gemm_plan *plan, int64_t column, int64_t record_bytes, char *to,
                        column_job *job) {
  const gemm_problem *problem = &plan->problem;
  const tenon_tensor *b = problem->a.node->inputs[1];
  const reading how = reading_of(&b->type);
  const uint32_t a_zero = (uint32_t)reading_of(&problem->a.node->inputs[0]->type).zero;
  const int64_t depth = problem->a.depth;
  int64_t at = column / problem->n * problem->b.batch + column % problem->n * problem->b.columns;
  int32_t word = 0;
  job->record = memset(to + 4, 0, sizeof *job->record);
  job->constant = 0;
  for (int64_t tap = 0; tap < problem->a.taps; tap++) {
    for (int64_t k = 0; k < depth; k += 4, word++) {
      if (word == TERM_SLICE_WORDS) {
        finish_record(job);
        job->record = memset((char *)job->record + record_bytes, 0, sizeof *job->record);
        word = 0;
      }
      int32_t weights[4] = {};
      for (int64_t i = 0; i < 4 && k + i < depth; i++, at += problem->b.rows) {
        weights[i] = (((const uint8_t *)b->data)[at] ^ how.flip) - how.zero;
        job->constant -= a_zero * (uint32_t)weights[i];
      }
      add_word(job, word, weights);
    }
  }
  finish_record(job);
  memcpy(to, &job->constant, 4);
}

// Packs evenly spaced columns for their counts alone.
static void try_columns(const gemm_plan *plan, int64_t count, column_job *job) {
  alignas(term_record) char trial[4 + sizeof(term_record) + MAX_TERMS * sizeof(gemm_term)];
  for (int64_t i = 0; i < count; i++)
    pack_column(plan, i * (plan->problem.batch * plan->problem.n / count), 0, trial, job);
  job->record = nullptr;
}

gemm_costs gemm_terms_costs(const gemm_plan *plan) {
  const gemm_problem *problem = &plan->problem;
  const gemm_source *a = &problem->a;
  const int64_t samples = tenon_min(problem->n, 4);
  column_job job = {};
  try_columns(plan, samples, &job);
  const double scale = (double)problem->n / (double)samples;
  const double terms = (double)job.terms * scale;
  const int64_t records = problem->n * tenon_ceil_div(a->taps * a->words, TERM_SLICE_WORDS);
  const double vectors = (double)tenon_ceil_div(problem->m, plan->micro.lanes);
  const double copies = (double)(a->taps * ((a->depth < 16 ? 70 : 30) + 7 * a->words)) * vectors;
  const int64_t groups = tenon_ceil_div(problem->n, GEMM_TERM_COLUMNS);
  const double steps = 1.06 * terms - 0.18 * (double)job.coupled * scale;
  return (gemm_costs){(steps + 3 * (double)problem->n) * vectors + copies * (double)(groups - 1),
                      copies, 0.6 * terms + 12 * (double)records};
}

static bool has_large_weight(const tenon_tensor *b) {
  const reading how = reading_of(&b->type);
  const uint8_t *codes = b->data;
  int32_t large = 0;
  for (int64_t i = 0; i < b->elements; i++)
    large |= abs((codes[i] ^ how.flip) - how.zero) > MAX_WEIGHT;
  return large != 0;
}

typedef struct terms_job {
  const tenon_step *step;
  char *packed;
} terms_job;

static void pack_columns(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  const terms_job *job = argument;
  const gemm_plan *plan = job->step->state;
  column_job column = {};
  for (; begin < end; begin++)
    pack_column(plan, begin, plan->record_bytes, job->packed + begin * plan->column_bytes, &column);
}

static void fill_terms(const void *argument, void *packed) {
  const terms_job job = {argument, packed};
  const gemm_plan *plan = job.step->state;
  const int64_t columns = plan->problem.batch * plan->problem.n;
  cpu_for_ranges(job.step->host, columns, 1, 10 * (double)(columns * plan->column_bytes),
                 pack_columns, &job);
}

tenon_status gemm_pack_terms(tenon_step *step, const char *layout) {
  gemm_plan *plan = step->state;
  const int64_t columns = plan->problem.batch * plan->problem.n;
  const int64_t words = plan->problem.a.taps * plan->problem.a.words;
  column_job counts = {.only_counts = true, .most = tenon_min(words, TERM_SLICE_WORDS)};
  if (has_large_weight(step->node->inputs[1])) try_columns(plan, columns, &counts);
  plan->record_bytes = (int64_t)(sizeof(term_record) + counts.most * sizeof(gemm_term));
  plan->column_bytes = term_column_bytes(words, plan->record_bytes);
  char key[300];
  (void)snprintf(key, sizeof key, "%s %d", layout, reading_of(&step->node->inputs[0]->type).zero);
  return step->host->pack(step, 1,
                          &(tenon_packing){key, columns * plan->column_bytes, fill_terms, step});
}
