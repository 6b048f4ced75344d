// --shard=auto: a process's place in a Slurm array or among the ranks of an MPI launcher.
#ifndef TENON_SWEEPS_RUN_CLUSTER_H
#define TENON_SWEEPS_RUN_CLUSTER_H

#include "support.h"
#include "sweep.h"

// The shard counts from 1.
tenon_status cluster_shard(int64_t *out_shard, int64_t *out_count);

// Turns out.jsonl into out.3-of-8.jsonl. nullptr and devices stay as they are.
tenon_status cluster_rename(const sweep_options *options, pool *owner, const char **path);

#endif
