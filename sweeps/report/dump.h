// --dump: a folder of .npy files for each result.
#ifndef TENON_SWEEPS_REPORT_DUMP_H
#define TENON_SWEEPS_REPORT_DUMP_H

#include "check/check.h"
#include "check/trial.h"
#include "check/view.h"

// Makes a folder and those above it.
tenon_status make_folder(const char *path);

// Writes under `root`, and sets dumped->dump.
tenon_status dump_result(const char *root, const sweep_case *checked, const trial *source,
                         const view *results, result *dumped);

#endif
