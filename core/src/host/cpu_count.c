// How many CPUs this process may use, and how much memory.
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/threads.h"
#include "tenon/tenon.h"

enum { MAX_CPUS = 8192 };

// Reads up to two numbers from a file's first line. What is missing, or is "max", reads as 0.
static void read_numbers(const char *directory, const char *name, int64_t out[2]) {
  char text[2 * PATH_MAX];
  (void)snprintf(text, sizeof text, "%s/%s", directory, name);
  FILE *file = fopen(text, "re");
  if (file == nullptr || fgets(text, sizeof text, file) == nullptr) text[0] = '\0';
  if (file != nullptr) (void)fclose(file);
  char *rest = nullptr;
  out[0] = strtoll(text, &rest, 10);
  out[1] = strtoll(rest, nullptr, 10);
}

// The quota of one cgroup, of version 2 or 1, in whole CPUs.
static int64_t quota_of(const char *directory) {
  int64_t quota[2];
  int64_t period[2];
  read_numbers(directory, "cpu.max", quota);
  period[0] = quota[1];
  if (quota[0] <= 0) {
    read_numbers(directory, "cpu.cfs_quota_us", quota);
    read_numbers(directory, "cpu.cfs_period_us", period);
  }
  return quota[0] > 0 && period[0] > 0 ? tenon_max(quota[0] / period[0], 1) : MAX_CPUS;
}

static int64_t memory_of(const char *directory) {
  int64_t limit[2];
  read_numbers(directory, "memory.max", limit);
  if (limit[0] <= 0) read_numbers(directory, "memory.limit_in_bytes", limit);
  return limit[0] > 0 ? limit[0] : INT64_MAX;
}

typedef int64_t limit_reader(const char *directory);

// Takes a line of /proc/self/cgroup, ID:CONTROLLERS:PATH. Every ancestor's limit holds too, and in
// a container only the last few of them are mounted.
static int64_t limit_along(const char *root, char *line, const char *controller,
                           limit_reader *limit_of) {
  (void)strsep(&line, ":");
  char *controllers = strsep(&line, ":");
  int64_t least = INT64_MAX;
  if (line == nullptr) return least;
  const char *mount = controllers[0] == '\0' ? "" : nullptr;
  while (controllers != nullptr) {
    if (strcmp(strsep(&controllers, ","), controller) == 0) mount = controller;
  }
  for (char *end = line + strcspn(line, "\n"); mount != nullptr && end != nullptr;
       end = strrchr(line, '/')) {
    *end = '\0';
    char directory[PATH_MAX];
    (void)snprintf(directory, sizeof directory, "%s/sys/fs/cgroup/%s%s", root, mount, line);
    least = tenon_min(least, limit_of(directory));
  }
  return least;
}

static int64_t within_cgroups(int64_t amount, const char *root, const char *controller,
                              limit_reader *limit_of) {
  char line[PATH_MAX];
  (void)snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
  FILE *groups = fopen(line, "re");
  if (groups == nullptr) return amount;
  while (fgets(line, sizeof line, groups) != nullptr)
    amount = tenon_min(amount, limit_along(root, line, controller, limit_of));
  (void)fclose(groups);
  return amount;
}

int32_t available_cpus(const char *root) {
  cpu_set_t mask[MAX_CPUS / CPU_SETSIZE];
  const int64_t count =
      sched_getaffinity(0, sizeof mask, mask) == 0 ? CPU_COUNT_S(sizeof mask, mask) : 1;
  return (int32_t)within_cgroups(count, root, "cpu", quota_of);
}

int64_t available_memory(const char *root) {
  return within_cgroups(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), root, "memory", memory_of);
}

int64_t tenon_host_memory(void) {
  return available_memory("");
}
