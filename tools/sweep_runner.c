// sweep-runner's command line.
#include <getopt.h>
#include <limits.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cases/builder.h"
#include "sweep.h"

static const char usage[] =
    "Usage: sweep-runner [OPTION...] GRID...\n"
    "Checks backends against the interpreter on each case of the grids.\n"
    "\n"
    "  --backend=A,B           names or paths; the default is every available backend\n"
    "  --option KEY=VALUE      cpu: threads, isa (generic, avx2, avx512)\n"
    "                          opencl: device (gpu, cpu, an index or part of a name)\n"
    "  --variant=all|best|NAME the kernels to run; the default is all that accept a case\n"
    "  --data=both|real|exact  the kinds of data\n"
    "  --clones=N              run N copies of each case in one function, which must agree\n"
    "  --seed=N                of the data, the sample and the shards; the default is 0\n"
    "\n"
    "  --case=ID               one case, rebuilt from its id\n"
    "  --suite=GLOB            only the suites of this name\n"
    "  --filter=GLOB           only the cases with this id\n"
    "  --sample=FRACTION       only this share of the cases\n"
    "  --shard=I/N             only part I of N, counted from 1\n"
    "  --list                  print the case ids, and run nothing\n"
    "\n"
    "  --time                  time what passed\n"
    "  --jsonl=FILE            write a record for each case and variant\n"
    "  --dump=DIR              write each result's tensors as .npy files\n"
    "  --verbose               print the backends' notes\n"
    "  --help, --version\n"
    "\n"
    "Exit status: 0, something was checked and nothing failed; 1, a failure; 2, bad usage or a\n"
    "bad grid; 3, the backend or device is missing, or nothing was checked.\n"
    "\n"
    "Operators, with their parameters besides dtype and quant:\n";

static const struct option flags[] = {{"backend", required_argument, NULL, 'b'},
                                      {"option", required_argument, NULL, 'o'},
                                      {"variant", required_argument, NULL, 'v'},
                                      {"data", required_argument, NULL, 'd'},
                                      {"seed", required_argument, NULL, 'r'},
                                      {"case", required_argument, NULL, 'c'},
                                      {"suite", required_argument, NULL, 's'},
                                      {"filter", required_argument, NULL, 'f'},
                                      {"sample", required_argument, NULL, 'p'},
                                      {"shard", required_argument, NULL, 'n'},
                                      {"list", no_argument, NULL, 'l'},
                                      {"time", no_argument, NULL, 't'},
                                      {"jsonl", required_argument, NULL, 'j'},
                                      {"dump", required_argument, NULL, 'D'},
                                      {"verbose", no_argument, NULL, 'w'},
                                      {"help", no_argument, NULL, 'h'},
                                      {"version", no_argument, NULL, 'V'},
                                      {"clones", required_argument, NULL, 'C'},
                                      {NULL, 0, NULL, 0}};

enum { MAX_REPEATS = 64 };

typedef struct command_line {
  sweep_options sweep;
  const char *backends[MAX_REPEATS + 1], *suites[MAX_REPEATS + 1], *filters[MAX_REPEATS + 1];
  tenon_option options[MAX_REPEATS];
} command_line;

static void print_help(void) {
  (void)fputs(usage, stdout);
  for (int32_t i = 0; builder_at(i) != NULL; i++) {
    const case_builder *builder = builder_at(i);
    const tenon_op_info *op = tenon_op_find(builder->op);
    printf("  %s: %s\n     %s", op->name, op->summary, builder->takes_shapes ? " shapes" : "");
    for (int32_t j = 0; j < builder->field_count; j++) printf(" %s", builder->fields[j].name);
    for (int32_t j = 0; j < op->field_count; j++) printf(" %s", op->fields[j].name);
    printf("\n");
  }
}

static tenon_status append(const char **list, const char *flag, const char *value) {
  int32_t count = 0;
  while (list[count] != NULL) count++;
  ENSURE(value[0] != '\0', "%s has an empty value", flag);
  ENSURE(count < MAX_REPEATS, "%s has more than %d values", flag, MAX_REPEATS);
  list[count] = value;
  return TENON_OK;
}

static tenon_status add_option(command_line *line, char *value) {
  const char *key = strsep(&value, "=");
  ENSURE(value != NULL && key[0] != '\0', "--option takes KEY=VALUE, not '%s'", key);
  ENSURE(line->sweep.option_count < MAX_REPEATS, "--option has more than %d values", MAX_REPEATS);
  line->options[line->sweep.option_count++] = (tenon_option){key, value};
  return TENON_OK;
}

// Numbers stay below 2^53, so that JSON holds them.
static bool read_count(const char *text, char stop, int64_t *out) {
  char *end = NULL;
  *out = strtoll(text, &end, 10);
  return end != text && *end == stop && *out >= 0 && *out < INT64_C(1) << 53;
}

static tenon_status read_number(sweep_options *sweep, int flag, const char *value) {
  if (flag == 'r') {
    int64_t seed = 0;
    ENSURE(read_count(value, '\0', &seed),
           "--seed takes a whole number from 0 to below 2^53, not '%s'", value);
    sweep->seed = seed;
  } else if (flag == 'C') {
    int64_t clones = 0;
    ENSURE(read_count(value, '\0', &clones) && clones >= 1 && clones <= 1024,
           "--clones takes a number from 1 to 1024, not '%s'", value);
    sweep->clones = (int32_t)clones;
  } else if (flag == 'p') {
    char *end = NULL;
    sweep->sample = strtod(value, &end);
    ENSURE(*end == '\0' && sweep->sample > 0 && sweep->sample <= 1,
           "--sample takes a fraction above 0 and up to 1, not '%s'", value);
  } else {
    ENSURE(read_count(value, '/', &sweep->shard) &&
               read_count(strchr(value, '/') + 1, '\0', &sweep->shard_count) && sweep->shard >= 1 &&
               sweep->shard <= sweep->shard_count,
           "--shard takes I/N, with I from 1 to N, not '%s'", value);
  }
  return TENON_OK;
}

static tenon_status read_flag(command_line *line, int flag, char *value) {
  sweep_options *sweep = &line->sweep;
  switch (flag) {
    case 'b':
      while (value != NULL) TENON_TRY(append(line->backends, "--backend", strsep(&value, ",")));
      break;
    case 'd':
      sweep->exact_data = strcasecmp(value, "both") == 0 || strcasecmp(value, "exact") == 0;
      sweep->real_data = strcasecmp(value, "both") == 0 || strcasecmp(value, "real") == 0;
      ENSURE(sweep->exact_data || sweep->real_data, "--data takes both, real or exact, not '%s'",
             value);
      break;
    case 'c':
      ENSURE(sweep->case_id == NULL,
             "--case is given twice; a grid or --filter chooses several cases");
      sweep->case_id = value;
      break;
    case 'o': return add_option(line, value);
    case 's': return append(line->suites, "--suite", value);
    case 'f': return append(line->filters, "--filter", value);
    case 'v': sweep->variant = value; break;
    case 'j': sweep->jsonl = value; break;
    case 'D': sweep->dump = value; break;
    case 'l': sweep->list = true; break;
    case 't': sweep->time = true; break;
    case 'w': sweep->verbose = true; break;
    case 'C':
    case 'r':
    case 'p':
    case 'n': return read_number(sweep, flag, value);
    default: return tenon_fail(TENON_INVALID, "--help lists the options");
  }
  return TENON_OK;
}

int main(int argc, char **argv) {
  // Each case frees what the next allocates again; returning it to the system would cost page
  // faults.
  (void)mallopt(M_MMAP_MAX, 0);
  (void)mallopt(M_TRIM_THRESHOLD, INT_MAX);

  char program[PATH_MAX];
  command_line line = {
      .sweep = {.program = realpath("/proc/self/exe", program) != NULL ? program : argv[0],
                .backends = line.backends,
                .options = line.options,
                .suites = line.suites,
                .filters = line.filters,
                .sample = 1,
                .shard = 1,
                .shard_count = 1,
                .variant = "all",
                .clones = 1,
                .jobs = 1,
                .exact_data = true,
                .real_data = true}};
  for (int flag = 0; (flag = getopt_long(argc, argv, "h", flags, NULL)) != -1;) {
    if (flag == 'h') print_help();
    if (flag == 'V') printf("sweep-runner %s\n", tenon_version());
    if (flag == 'h' || flag == 'V') return EXIT_SUCCESS;
    if (read_flag(&line, flag, optarg) == TENON_OK) continue;
    (void)fprintf(stderr, "sweep-runner: %s\n", tenon_error_message());
    return SWEEP_BAD_USAGE;
  }
  line.sweep.grids = (const char *const *)argv + optind;
  return (int)sweep_run(&line.sweep);
}
