#include "run/cluster.h"

#include <stdlib.h>
#include <string.h>

typedef struct place {
  int64_t index, count;
} place;

static tenon_status read_variable(const char *name, int64_t *out) {
  const char *text = getenv(name);
  ENSURE(text != nullptr, "%s is not set", name);
  char *end = nullptr;
  *out = strtoll(text, &end, 10);
  ENSURE(end != text && *end == '\0' && *out >= 0 && *out <= INT32_MAX, "%s is '%.40s'", name,
         text);
  return TENON_OK;
}

// Slurm tells a task only the ends of the array, its step and its size.
static tenon_status read_array(place *out) {
  int64_t id = 0;
  int64_t first = 0;
  int64_t last = 0;
  TENON_TRY(read_variable("SLURM_ARRAY_TASK_ID", &id));
  TENON_TRY(read_variable("SLURM_ARRAY_TASK_MIN", &first));
  TENON_TRY(read_variable("SLURM_ARRAY_TASK_COUNT", &out->count));
  int64_t step = 1;
  if (getenv("SLURM_ARRAY_TASK_STEP") != nullptr)
    TENON_TRY(read_variable("SLURM_ARRAY_TASK_STEP", &step));
  last = first + (out->count - 1) * step;
  if (getenv("SLURM_ARRAY_TASK_MAX") != nullptr)
    TENON_TRY(read_variable("SLURM_ARRAY_TASK_MAX", &last));
  ENSURE(step > 0 && last == first + (out->count - 1) * step && id >= first && id <= last &&
             (id - first) % step == 0,
         "the Slurm array's indices are not evenly spaced; use a range such as --array=1-8");
  out->index = (id - first) / step;
  return TENON_OK;
}

// An MPI launcher comes before srun, since it may have used srun to start its own daemons. A batch
// script has SLURM_PROCID too, but no step.
static tenon_status read_rank(place *out, bool *out_found) {
  static const char *const launchers[][2] = {{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                             {"PMI_RANK", "PMI_SIZE"},
                                             {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}};
  for (int32_t i = 0; i < TENON_COUNT(launchers); i++) {
    if (getenv(launchers[i][1]) == nullptr) continue;
    TENON_TRY(read_variable(launchers[i][0], &out->index));
    TENON_TRY(read_variable(launchers[i][1], &out->count));
    ENSURE(out->index < out->count, "%s is not below %s", launchers[i][0], launchers[i][1]);
    *out_found = true;
    break;
  }
  return TENON_OK;
}

tenon_status cluster_shard(int64_t *out_shard, int64_t *out_count) {
  place task = {0, 1};
  place rank = {0, 1};
  bool found = getenv("SLURM_ARRAY_TASK_ID") != nullptr;
  if (found) TENON_TRY(in_context(read_array(&task), "--shard=auto"));
  TENON_TRY(in_context(read_rank(&rank, &found), "--shard=auto"));
  ENSURE(found, "--shard=auto works in a Slurm array, or under srun, mpirun or mpiexec");
  *out_shard = task.index * rank.count + rank.index + 1;
  *out_count = task.count * rank.count;
  return TENON_OK;
}

tenon_status cluster_rename(const sweep_options *options, pool *owner, const char **path) {
  if (*path == nullptr || strcmp(*path, "/dev/null") == 0 || strcmp(*path, "/dev/stdout") == 0)
    return TENON_OK;
  const char *slash = strrchr(*path, '/');
  const char *name = slash != nullptr ? slash + 1 : *path;
  const char *dot = strrchr(name, '.');
  if (dot == nullptr || dot == name) dot = name + strlen(name);
  const size_t size = strlen(*path) + 48;
  char *renamed = pool_take(owner, (int64_t)size);
  if (renamed == nullptr) return out_of_memory();
  (void)snprintf(renamed, size, "%.*s.%" PRId64 "-of-%" PRId64 "%s", (int)(dot - *path), *path,
                 options->shard, options->shard_count, dot);
  *path = renamed;
  return TENON_OK;
}
