// Threads follow the affinity mask and the cgroup's quota, and sleep when idle.
#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

#include "host/threads.h"
#include "testing.h"

static void write_file(const char *root, const char *name, const char *text) {
  char path[256];
  (void)snprintf(path, sizeof path, "%s/%s", root, name);
  for (char *slash = strchr(path + 1, '/'); slash != nullptr; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    (void)mkdir(path, S_IRWXU);
    *slash = '/';
  }
  FILE *file = fopen(path, "w");
  assert_true(file != nullptr && fputs(text, file) >= 0 && fclose(file) == 0);
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *walk) {
  return remove(path);
}

static void a_quota_anywhere_above_limits_the_count(void **state) {
  char root[] = "/tmp/tenon-cgroup-XXXXXX";
  assert_non_null(mkdtemp(root));
  const int32_t all = available_cpus(root);
  write_file(root, "proc/self/cgroup", "0::/pod/box\n");
  write_file(root, "sys/fs/cgroup/pod/box/cpu.max", "max 100000\n");
  assert_int_equal(available_cpus(root), all);
  write_file(root, "sys/fs/cgroup/pod/cpu.max", "150000 100000\n");
  assert_int_equal(available_cpus(root), 1);

  write_file(root, "sys/fs/cgroup/pod/box/memory.max", "max\n");
  write_file(root, "sys/fs/cgroup/pod/memory.max", "4096000\n");
  assert_int_equal(available_memory(root), 4096000);

  write_file(root, "proc/self/cgroup", "5:memory:/\n4:cpuacct,cpu:/docker/not-mounted\n");
  write_file(root, "sys/fs/cgroup/memory/memory.limit_in_bytes", "8192000\n");
  assert_int_equal(available_memory(root), 8192000);
  write_file(root, "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  write_file(root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  assert_int_equal(available_cpus(root), all);
  write_file(root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  assert_int_equal(available_cpus(root), 1);
  assert_int_equal(nftw(root, remove_entry, 8, FTW_DEPTH), 0);
}

static void the_affinity_mask_limits_the_count(void **state) {
  cpu_set_t before;
  cpu_set_t one;
  assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
  tenon_backend *backend = nullptr;
  OK(tenon_backend_open("cpu", nullptr, &backend));
  assert_int_equal(tenon_backend_describe(backend)->thread_count, 1);
  tenon_backend_close(backend);
  assert_int_equal(sched_setaffinity(0, sizeof before, &before), 0);
}

static double cpu_seconds_while_asleep(void) {
  const clock_t start = clock();
  nanosleep(&(struct timespec){0, 200000000}, nullptr);
  return (double)(clock() - start) / CLOCKS_PER_SEC;
}

static void idle_threads_sleep(void **state) {
  enum { SIDE = 256 };
  const tenon_backend_options options = {TENON_SIZED(tenon_backend_options),
                                         .options = &(tenon_option){"threads", "3"},
                                         .option_count = 1};
  tenon_backend *backend = nullptr;
  OK(tenon_backend_open("cpu", &options, &backend));
  sketch s = start_sketch();
  const tenon_value *x = placeholder(&s, "x", F32(1, SIDE, SIDE));
  output(&s, "y", node(&s, "matmul", nullptr, VALUES(x, x)));
  float *values = random_floats(INT64_C(2) * SIDE * SIDE, 1);
  evaluate(&s, backend, PORTS({"x", values}, {"y", values + (ptrdiff_t)SIDE * SIDE}));
  // They spin for a moment first, in case more work comes.
  double spent = 0;
  for (int32_t i = 0; i < 10 && (spent = cpu_seconds_while_asleep()) > 0.002;) i++;
  assert_true(spent <= 0.002);
  free(values);
  tenon_module_destroy(s.module);
  tenon_backend_close(backend);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(a_quota_anywhere_above_limits_the_count),
                                     cmocka_unit_test(the_affinity_mask_limits_the_count),
                                     cmocka_unit_test(idle_threads_sleep)};
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
