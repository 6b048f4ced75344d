#include "options.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "report/records.h"
#include "run/cluster.h"

enum { MAX_CLONES = 1024, MAX_JOBS = 1024, DEFAULT_TIMEOUT = 300 };

static const struct option flags[] = {{"backend", required_argument, nullptr, 'b'},
                                      {"option", required_argument, nullptr, 'o'},
                                      {"dim", required_argument, nullptr, 'm'},
                                      {"variant", required_argument, nullptr, 'v'},
                                      {"data", required_argument, nullptr, 'd'},
                                      {"clones", required_argument, nullptr, 'C'},
                                      {"seed", required_argument, nullptr, 'r'},
                                      {"time", no_argument, nullptr, 't'},
                                      {"case", required_argument, nullptr, 'c'},
                                      {"suite", required_argument, nullptr, 's'},
                                      {"filter", required_argument, nullptr, 'f'},
                                      {"sample", required_argument, nullptr, 'p'},
                                      {"shard", required_argument, nullptr, 'n'},
                                      {"known", required_argument, nullptr, 'k'},
                                      {"resume", optional_argument, nullptr, 'R'},
                                      {"failed", required_argument, nullptr, 'F'},
                                      {"jobs", required_argument, nullptr, 'j'},
                                      {"timeout", required_argument, nullptr, 'T'},
                                      {"in-process", no_argument, nullptr, 'i'},
                                      {"no-shrink", no_argument, nullptr, 'S'},
                                      REPORT_FLAGS,
                                      {"dump", required_argument, nullptr, 'D'},
                                      {"list", no_argument, nullptr, 'l'},
                                      {"backends", no_argument, nullptr, 'B'},
                                      {"verbose", no_argument, nullptr, 'w'},
                                      {"help", no_argument, nullptr, 'h'},
                                      {"version", no_argument, nullptr, 'V'},
                                      {nullptr, 0, nullptr, 0}};

static tenon_status append(const char **list, const char *flag, const char *value) {
  int32_t count = 0;
  while (list[count] != nullptr) count++;
  ENSURE(value[0] != '\0', "%s has an empty value", flag);
  ENSURE(count < MAX_REPEATS, "%s has more than %d values", flag, MAX_REPEATS);
  list[count] = value;
  return TENON_OK;
}

tenon_status split_pair(const char *flag, char *word, tenon_option *out_pair) {
  char *equals = strchr(word, '=');
  ENSURE(equals != nullptr && equals != word, "%s takes KEY=VALUE, not '%s'", flag, word);
  *equals = '\0';
  *out_pair = (tenon_option){word, equals + 1};
  return TENON_OK;
}

static tenon_status add_option(command_line *line, char *word) {
  ENSURE(line->sweep.option_count < MAX_REPEATS, "--option has more than %d values", MAX_REPEATS);
  return split_pair("--option", word, &line->options[line->sweep.option_count++]);
}

// Numbers stay below 2^53, so that JSON holds them.
static bool read_count(const char *text, char stop, int64_t *out) {
  char *end = nullptr;
  *out = strtoll(text, &end, 10);
  return end != text && *end == stop && *out >= 0 && *out < INT64_C(1) << 53;
}

static tenon_status add_dimension(command_line *line, char *word) {
  ENSURE(line->sweep.dimension_count < MAX_REPEATS, "--dim has more than %d values", MAX_REPEATS);
  tenon_option *added = &line->dimensions[line->sweep.dimension_count++];
  TENON_TRY(split_pair("--dim", word, added));
  ENSURE(read_count(added->value, '\0', &(int64_t){}), "--dim takes a size, not '%s'",
         added->value);
  return TENON_OK;
}

static tenon_status read_small(const char *flag, const char *value, int32_t most, int32_t *out) {
  int64_t count = 0;
  ENSURE(read_count(value, '\0', &count) && count >= 1 && count <= most,
         "%s takes a number from 1 to %d, not '%s'", flag, most, value);
  *out = (int32_t)count;
  return TENON_OK;
}

static bool read_positive(const char *text, double *out) {
  char *end = nullptr;
  *out = strtod(text, &end);
  return *end == '\0' && *out > 0;
}

static tenon_status read_shard(command_line *line, const char *value) {
  sweep_options *sweep = &line->sweep;
  line->shard_is_auto = strcasecmp(value, "auto") == 0;
  if (line->shard_is_auto) return cluster_shard(&sweep->shard, &sweep->shard_count);
  ENSURE(read_count(value, '/', &sweep->shard) &&
             read_count(strchr(value, '/') + 1, '\0', &sweep->shard_count) && sweep->shard >= 1 &&
             sweep->shard <= sweep->shard_count,
         "--shard takes auto, or I/N with I from 1 to N, not '%s'", value);
  return TENON_OK;
}

static tenon_status read_flag(command_line *line, int flag, char *value) {
  sweep_options *sweep = &line->sweep;
  int64_t seed = 0;
  switch (flag) {
    case 'b':
      while (value != nullptr) TENON_TRY(append(line->backends, "--backend", strsep(&value, ",")));
      break;
    case 'd':
      sweep->exact_data = strcasecmp(value, "both") == 0 || strcasecmp(value, "exact") == 0;
      sweep->real_data = strcasecmp(value, "both") == 0 || strcasecmp(value, "real") == 0;
      ENSURE(sweep->exact_data || sweep->real_data, "--data takes both, real or exact, not '%s'",
             value);
      break;
    case 'c':
      ENSURE(sweep->case_id == nullptr,
             "--case is given twice; a grid or --filter chooses several cases");
      sweep->case_id = value;
      break;
    case 'r':
      ENSURE(read_count(value, '\0', &seed),
             "--seed takes a whole number from 0 to below 2^53, not '%s'", value);
      sweep->seed = seed;
      break;
    case 'p':
      ENSURE(read_positive(value, &sweep->sample) && sweep->sample <= 1,
             "--sample takes a fraction above 0 and up to 1, not '%s'", value);
      break;
    case 'T':
      ENSURE(read_positive(value, &sweep->timeout), "--timeout takes seconds above 0, not '%s'",
             value);
      break;
    case 'n': return read_shard(line, value);
    case 'C': return read_small("--clones", value, MAX_CLONES, &sweep->clones);
    case 'j': return read_small("--jobs", value, MAX_JOBS, &sweep->jobs);
    case 'o': return add_option(line, value);
    case 'm': return add_dimension(line, value);
    case 's': return append(line->suites, "--suite", value);
    case 'f': return append(line->filters, "--filter", value);
    case 'v': sweep->variant = value; break;
    case 'k': sweep->known = value; break;
    case 'R': sweep->resume = value; break;
    case 'F': sweep->failed = value; break;
    case 'D': sweep->dump = value; break;
    case 'i': sweep->in_process = true; break;
    case 'S': sweep->no_shrink = true; break;
    case 'l': sweep->list = true; break;
    case 'B': sweep->list_backends = true; break;
    case 't': sweep->time = true; break;
    case 'w': sweep->verbose = true; break;
    case 'h': line->wants_help = true; break;
    case 'V': line->wants_version = true; break;
    default:
      ENSURE(flag >= 1 && flag <= REPORT_KINDS, "--help lists the options");
      sweep->reports[flag - 1] = value;
  }
  return TENON_OK;
}

const char *absolute_path(const char *path, char buffer[PATH_MAX]) {
  return realpath(path, buffer) != nullptr ? buffer : path;
}

static bool is_plain_option(const char *key) {
  return hint_offer_all(&(name_hint){.wrong = key},
                        TENON_NAMES("threads", "isa", "device", "kernels")) >= 0;
}

const char *option_value(const tenon_option *option, char buffer[PATH_MAX]) {
  struct stat facts;
  const bool is_file = stat(option->value, &facts) == 0 && S_ISREG(facts.st_mode);
  return is_file && !is_plain_option(option->key) ? absolute_path(option->value, buffer)
                                                  : option->value;
}

const char *find_option(const sweep_options *options, const char *key) {
  for (int32_t i = options->option_count - 1; i >= 0; i--) {
    if (strcasecmp(options->options[i].key, key) == 0) return options->options[i].value;
  }
  return nullptr;
}

// A report is data, so it never makes the runner load code.
static tenon_status inherit_backend(command_line *line, int flag, char *value) {
  char key[64];
  (void)snprintf(key, sizeof key, "%.*s", (int)strcspn(value, "="), value);
  if (line->given['b'] || (flag == 'o' && find_option(&line->sweep, key) != nullptr))
    return TENON_OK;
  ENSURE(flag == 'b' ? strchr(value, '/') == nullptr
                     : is_plain_option(key) || strcasecmp(key, "tuning") == 0,
         "it was made with --%s=%s; what may load code is never taken from a report, so give that "
         "on the command line",
         flag == 'b' ? "backend" : "option", value);
  return read_flag(line, flag, value);
}

// Takes "--flag=value" unless the command line has that flag. `allowed` has the flags' codes.
static tenon_status inherit_flag(command_line *line, char *word, const char *allowed) {
  ENSURE(word != nullptr && strncmp(word, "--", 2) == 0, "its header is damaged");
  char *value = word + 2;
  const char *name = strsep(&value, "=");
  const struct option *flag = flags;
  while (flag->name != nullptr && strcmp(flag->name, name) != 0) flag++;
  ENSURE(flag->name != nullptr && strchr(allowed, flag->val) != nullptr &&
             (value != nullptr) == (flag->has_arg == required_argument),
         "its header has the unknown flag --%.80s", name);
  if (value == nullptr) value = word + strlen(word);
  if (flag->val == 'b' || flag->val == 'o') return inherit_backend(line, flag->val, value);
  return line->given[flag->val] ? TENON_OK : read_flag(line, flag->val, value);
}

static tenon_status inherit(command_line *line) {
  const cJSON *each = nullptr;
  cJSON_ArrayForEach(each, cJSON_GetObjectItem(line->earlier, "settings")) {
    TENON_TRY(inherit_flag(line, cJSON_GetStringValue(each), "bovdCrtk"));
  }
  if (line->sweep.grids[0] != nullptr || line->sweep.case_id != nullptr) return TENON_OK;
  cJSON_ArrayForEach(each, cJSON_GetObjectItem(line->earlier, "selection")) {
    TENON_TRY(inherit_flag(line, cJSON_GetStringValue(each), "csfpnFm"));
  }
  const cJSON *paths = cJSON_GetObjectItem(line->earlier, "grids");
  const char **grids = pool_zeros(&line->owner, cJSON_GetArraySize(paths) + 1, sizeof(char *));
  if (grids == nullptr) return out_of_memory();
  line->sweep.grids = grids;
  cJSON_ArrayForEach(each, paths) *grids++ = cJSON_GetStringValue(each);
  return TENON_OK;
}

static tenon_status name_shard_files(command_line *line) {
  sweep_options *sweep = &line->sweep;
  for (int32_t kind = 0; kind < REPORT_KINDS; kind++)
    TENON_TRY(cluster_rename(sweep, &line->owner, &sweep->reports[kind]));
  TENON_TRY(cluster_rename(sweep, &line->owner, &sweep->resume));
  // The failures may be in one merged file.
  if (sweep->failed == nullptr || access(sweep->failed, F_OK) == 0) return TENON_OK;
  return cluster_rename(sweep, &line->owner, &sweep->failed);
}

static bool ends_in(const char *path, const char *ending) {
  const char *dot = strrchr(path, '.');
  return dot != nullptr && strcasecmp(dot, ending) == 0;
}

static bool names_model(const char *const *paths) {
  while (*paths != nullptr && !ends_in(*paths, ".onnx")) paths++;
  return *paths != nullptr;
}

static tenon_status complete(command_line *line) {
  sweep_options *sweep = &line->sweep;
  if (line->given['R'] && sweep->resume == nullptr) sweep->resume = sweep->reports[REPORT_JSONL];
  ENSURE(!line->given['R'] || sweep->resume != nullptr,
         "--resume needs a file: its own, or that of --jsonl");
  if (line->shard_is_auto) TENON_TRY(name_shard_files(line));
  if (sweep->reports[REPORT_JSONL] == nullptr) sweep->reports[REPORT_JSONL] = sweep->resume;
  // A job that is queued again can have the same command line as its first run.
  if (sweep->resume != nullptr && access(sweep->resume, F_OK) != 0 &&
      (sweep->grids[0] != nullptr || sweep->case_id != nullptr || sweep->failed != nullptr)) {
    (void)fprintf(stderr, "sweep-runner: there is no %s yet, so the sweep starts anew\n",
                  sweep->resume);
    sweep->resume = nullptr;
  }
  const char *path = sweep->resume != nullptr ? sweep->resume : sweep->failed;
  if (path != nullptr) {
    TENON_TRY(records_read_header(path, &line->earlier));
    TENON_TRY(in_context(inherit(line), "%s", path));
  }
  ENSURE(sweep->reports[REPORT_TUNING] == nullptr || sweep->time, "--tuning needs --time");
  // The command that repeats a case keeps the sweep's dimensions, whichever file the case is from.
  ENSURE(sweep->dimension_count == 0 || sweep->case_id != nullptr || names_model(sweep->grids),
         "--dim needs an ONNX model");
  return TENON_OK;
}

// Whether the word after --resume is its file, and not a flag or a grid.
static bool is_report_name(const char *word) {
  return word != nullptr && word[0] != '-' && !ends_in(word, ".json") && !ends_in(word, ".onnx");
}

tenon_status command_line_read(int argc, char **argv, command_line *out) {
  *out = (command_line){.sweep = {.backends = out->backends,
                                  .options = out->options,
                                  .dimensions = out->dimensions,
                                  .suites = out->suites,
                                  .filters = out->filters,
                                  .sample = 1,
                                  .shard = 1,
                                  .shard_count = 1,
                                  .variant = "all",
                                  .exact_data = true,
                                  .real_data = true,
                                  .clones = 1,
                                  .timeout = DEFAULT_TIMEOUT}};
  out->sweep.program = realpath("/proc/self/exe", out->program) != nullptr ? out->program : argv[0];
  for (int flag = 0; (flag = getopt_long(argc, argv, "hj:", flags, nullptr)) != -1;) {
    out->given[flag] = true;
    ENSURE(optarg != argv[optind - 1] || strncmp(argv[optind - 1], "--", 2) != 0,
           "%s needs a value", argv[optind - 2]);
    TENON_TRY(read_flag(out, flag, optarg));
    if (flag == 'R' && out->sweep.resume == nullptr && is_report_name(argv[optind]))
      out->sweep.resume = argv[optind++];
    if (out->wants_help || out->wants_version) return TENON_OK;
  }
  out->sweep.grids = (const char *const *)argv + optind;
  return complete(out);
}

void command_line_free(command_line *line) {
  cJSON_Delete(line->earlier);
  pool_free(&line->owner);
}

static void add_word(cJSON *list, const char *flag, const char *key, const char *value) {
  char *word = nullptr;
  if (asprintf(&word, "%s%s%s%s", flag, key, key[0] != '\0' ? "=" : "", value) < 0) return;
  cJSON_AddItemToArray(list, cJSON_CreateString(word));
  free(word);
}

cJSON *options_settings(const sweep_options *options) {
  cJSON *list = cJSON_CreateArray();
  char path[PATH_MAX];
  for (const char *const *name = options->backends; *name != nullptr; name++)
    add_word(list, "--backend=", "", strchr(*name, '/') ? absolute_path(*name, path) : *name);
  for (int32_t i = 0; i < options->option_count; i++)
    add_word(list, "--option=", options->options[i].key, option_value(&options->options[i], path));
  add_word(list, "--variant=", "", options->variant);
  add_word(list, "--data=", "",
           !options->exact_data ? "real"
           : options->real_data ? "both"
                                : "exact");
  add_word(list, "--clones=", "", format_number(options->clones).text);
  (void)snprintf(path, sizeof path, "%" PRIu64, options->seed);
  add_word(list, "--seed=", "", path);
  if (options->time) add_word(list, "--time", "", "");
  if (options->known != nullptr)
    add_word(list, "--known=", "", absolute_path(options->known, path));
  return list;
}

cJSON *options_selection(const sweep_options *options) {
  cJSON *list = cJSON_CreateArray();
  if (options->case_id != nullptr) add_word(list, "--case=", "", options->case_id);
  for (const char *const *each = options->suites; *each != nullptr; each++)
    add_word(list, "--suite=", "", *each);
  for (const char *const *each = options->filters; *each != nullptr; each++)
    add_word(list, "--filter=", "", *each);
  for (int32_t i = 0; i < options->dimension_count; i++)
    add_word(list, "--dim=", options->dimensions[i].key, options->dimensions[i].value);
  if (options->sample < 1) add_word(list, "--sample=", "", format_number(options->sample).text);
  char path[PATH_MAX];
  if (options->failed != nullptr)
    add_word(list, "--failed=", "", absolute_path(options->failed, path));
  char shard[48];
  (void)snprintf(shard, sizeof shard, "%" PRId64 "/%" PRId64, options->shard, options->shard_count);
  if (options->shard_count > 1) add_word(list, "--shard=", "", shard);
  return list;
}
