// sweep-runner: checks backends against the interpreter.
#include <malloc.h>
#include <stdlib.h>

#include "cases/builder.h"
#include "options.h"

static const char usage[] =
    "Usage: sweep-runner [OPTION...] GRID|MODEL.onnx...\n"
    "Checks backends against the interpreter on each case of the grids. A model stands for its\n"
    "own layers, and then for itself as a whole.\n"
    "\n"
    "  --backend=A,B           names or paths; the default is every available backend\n"
    "  --backends              list the backends, their devices and variants, and run nothing\n"
    "  --option KEY=VALUE      any backend: threads, tuning (a file that --tuning wrote)\n"
    "                          cpu: isa (generic, avx2, avx512)\n"
    "                          opencl: device (gpu, cpu, an index or part of a name), manifest,\n"
    "                                  kernels (all, standard)\n"
    "                          extern: manifest, library\n"
    "  --variant=all|best|NAME the kernels to run; the default is all that accept a case\n"
    "  --data=both|real|exact  the kinds of data\n"
    "  --clones=N              run N copies of each case in one function, which must agree\n"
    "  --seed=N                of the data, the sample and the shards; the default is 0\n"
    "  --known=FILE            patterns of failures that are expected, with their reasons\n"
    "\n"
    "  --case=ID               one case, rebuilt from its id\n"
    "  --dim NAME=SIZE         the size of a model's symbolic dimension\n"
    "  --suite=GLOB            only the suites of this name\n"
    "  --filter=GLOB           only the cases with this id\n"
    "  --sample=FRACTION       only this share of the cases\n"
    "  --shard=I/N|auto        only part I of N, counted from 1; auto asks Slurm or MPI\n"
    "  --resume[=FILE]         carry on a sweep from this JSONL file, or from that of --jsonl\n"
    "  --failed=FILE           only what failed in this JSONL file\n"
    "  --list                  print the case ids, and run nothing\n"
    "\n"
    "  --jobs=N                worker processes; the default is one for each CPU\n"
    "  --timeout=SECONDS       for a case's reference, and for each variant; the default is 300\n"
    "  --in-process            no workers, for a debugger\n"
    "  --no-shrink             do not look for a smaller case that fails too\n"
    "  --time                  time what passed, one case at a time\n"
    "\n"
    "  --jsonl=FILE            write a record for each case and variant\n"
    "  --junit=FILE            write JUnit XML\n"
    "  --html=FILE             write a page with a heat map, times and failures\n"
    "  --tuning=FILE           with --time, save the fastest variants for the C API\n"
    "  --dump=DIR              write each result's tensors as .npy files\n"
    "  --verbose               print the backends' notes\n"
    "  --help, --version\n"
    "\n"
    "Exit status: 0, something was checked and nothing failed; 1, a wrong result, crash or\n"
    "time-out; 2, bad usage or a bad grid; 3, the backend or device is missing, or nothing was\n"
    "checked.\n"
    "\n"
    "Operators, with their parameters besides dtype and quant:\n";

static void print_help(void) {
  (void)fputs(usage, stdout);
  for (int32_t i = 0; builder_at(i) != nullptr; i++) {
    const case_builder *builder = builder_at(i);
    const tenon_op_info *op = builder_op(builder);
    printf("  %s: %s\n     %s", op->name, op->summary, builder->takes_shapes ? " shapes" : "");
    for (int32_t j = 0; j < builder->field_count; j++) printf(" %s", builder->fields[j].name);
    for (int32_t j = 0; j < op->field_count; j++) printf(" %s", op->fields[j].name);
    printf("\n");
  }
}

int main(int argc, char **argv) {
  // Each case frees what the next allocates again; returning it to the system would cost page
  // faults.
  (void)mallopt(M_MMAP_MAX, 0);
  (void)mallopt(M_TRIM_THRESHOLD, INT_MAX);

  command_line line;
  const tenon_status status = command_line_read(argc, argv, &line);
  sweep_exit verdict = SWEEP_PASSED;
  if (status != TENON_OK) {
    verdict = sweep_complain("sweep-runner", status);
  } else if (line.wants_help) {
    print_help();
  } else if (line.wants_version) {
    printf("sweep-runner %s\n", tenon_version());
  } else {
    verdict = sweep_run(&line.sweep);
  }
  command_line_free(&line);
  return (int)verdict;
}
