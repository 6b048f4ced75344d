// sweep-report: merges the JSONL files of sweeps, and compares them with earlier ones.
#include <getopt.h>
#include <stdlib.h>

#include "report/merge.h"
#include "support.h"

static const char usage[] =
    "Usage: sweep-report [OPTION...] JSONL...\n"
    "Merges the results of sweep-runner, such as those of shards. Of two results for one case and\n"
    "variant, that in the later file counts.\n"
    "\n"
    "  --jsonl=FILE, --junit=FILE, --html=FILE, --tuning=FILE\n"
    "                      write the merged report, as sweep-runner does\n"
    "  --baseline=JSONL    list what got worse since this run; repeat it for each of its shards\n"
    "  --slowdown=RATIO    of two times, above which a result is slower; the default is 1.25\n"
    "  --help, --version\n"
    "\n"
    "Exit status: 0, all is well; 1, a failure, or with --baseline a new failure, a newly\n"
    "unsupported case or a slowdown; 2, bad usage or a bad file; 3, a shard or some results are\n"
    "missing, or nothing was checked.\n";

static const struct option flags[] = {REPORT_FLAGS,
                                      {"baseline", required_argument, nullptr, 'b'},
                                      {"slowdown", required_argument, nullptr, 's'},
                                      {"help", no_argument, nullptr, 'h'},
                                      {"version", no_argument, nullptr, 'V'},
                                      {nullptr, 0, nullptr, 0}};

// `baselines` has room for each argument. Sets `*out_done` after --help or --version.
static tenon_status read_flags(int argc, char **argv, const char **baselines, merge_options *out,
                               bool *out_done) {
  *out = (merge_options){.baselines = baselines, .slowdown = 1.25};
  for (int flag = 0; !*out_done && (flag = getopt_long(argc, argv, "h", flags, nullptr)) != -1;) {
    char *end = nullptr;
    *out_done = flag == 'h' || flag == 'V';
    switch (flag) {
      case 'h': (void)fputs(usage, stdout); break;
      case 'V': printf("sweep-report %s\n", tenon_version()); break;
      case 'b': *baselines++ = optarg; break;
      case 's':
        out->slowdown = strtod(optarg, &end);
        ENSURE(*end == '\0' && out->slowdown >= 1,
               "--slowdown takes a ratio of 1 or more, not '%s'", optarg);
        break;
      default:
        ENSURE(flag >= 1 && flag <= REPORT_KINDS, "--help lists the options");
        out->reports[flag - 1] = optarg;
    }
  }
  out->inputs = (const char *const *)argv + optind;
  return TENON_OK;
}

int main(int argc, char **argv) {
  const char **baselines = calloc(argc + 1, sizeof(char *));
  merge_options options;
  bool is_done = false;
  const tenon_status status = baselines != nullptr
                                  ? read_flags(argc, argv, baselines, &options, &is_done)
                                  : out_of_memory();
  sweep_exit verdict = status == TENON_OK ? SWEEP_PASSED : sweep_complain("sweep-report", status);
  if (status == TENON_OK && !is_done) verdict = merge_run(&options);
  free(baselines);
  return (int)verdict;
}
