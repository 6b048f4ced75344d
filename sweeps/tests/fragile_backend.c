// f32 matmul, with variants that take their process or their device down where k is 3.
//
// FRAGILE in the environment adds more. "open" and "close" crash there. "memory" runs out of it
// once. "name" gives the device and a variant names that are hard to print. With an absolute path,
// a lost device makes that file, and is another from then on. With "slow", opening takes a while
// and leaves a folder.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tenon/backend.h"

#define ODD_NAME "<b>&\"'$(x)]]></script>\x1b[1m\xff\xc3\xa9\n"

typedef enum mishap { NONE, SLOW, ABORTS, KILLED, EXITS, HANGS, LOSES_DEVICE, WRONG } mishap;

static bool is_lost;

static bool is_asked(const char *word) {
  const char *asked = getenv("FRAGILE");
  return asked != nullptr && strcmp(asked, word) == 0;
}

static const char *marker_path(void) {
  const char *path = getenv("FRAGILE");
  return path != nullptr && path[0] == '/' ? path : nullptr;
}

static void befall(mishap planted) {
  if (planted == ABORTS) abort();
  if (planted == KILLED) (void)raise(SIGKILL);
  if (planted == EXITS) _exit(EXIT_SUCCESS);
  if (planted == HANGS) {
    for (;;) pause();
  }
  is_lost |= planted == LOSES_DEVICE;
  FILE *marker = is_lost && marker_path() != nullptr ? fopen(marker_path(), "we") : nullptr;
  if (marker != nullptr) (void)fclose(marker);
}

static tenon_status run(const tenon_call *call) {
  const mishap planted = *(const mishap *)call->step->kernel->data;
  const tenon_tensor *result = call->step->node->outputs[0];
  const int64_t m = result->type.shape[1];
  const int64_t n = result->type.shape[2];
  const int64_t k = call->step->node->inputs[0]->type.shape[2];
  const float *a = call->inputs[0].data;
  const float *b = call->inputs[1].data;
  float *y = call->outputs[0].data;
  if (planted == SLOW) usleep(300);
  if (k == 3) befall(planted);
  if (k == 3 && is_asked("memory") && mkdir("was-short", S_IRWXU) == 0)
    return call->step->host->fail(TENON_OUT_OF_MEMORY, "the others have it all");
  if (is_lost) return call->step->host->fail(TENON_DEVICE_ERROR, "the device is lost");
  for (int64_t at = 0; at < result->elements; at++) {
    y[at] = planted == WRONG && k == 3 && at % n == n - 1 ? 100 : 0;
    for (int64_t i = 0; i < k; i++)
      y[at] += a[at / n * k + i] * b[(at / n / m * k + i) * n + at % n];
  }
  return TENON_OK;
}

static const char *refuse_all(const tenon_step *step) {
  return "it takes nothing";
}

#define ROW(name, planted, refusal)  \
  {sizeof(tenon_kernel),             \
   name,                             \
   "matmul",                         \
   TENON_DTYPE_BIT(TENON_F32),       \
   .data = &(const mishap){planted}, \
   .refuse = (refusal),              \
   .run = run}

static const tenon_kernel kernels[] = {
    ROW("aborts", ABORTS, nullptr), ROW("right", NONE, nullptr),
    ROW("killed", KILLED, nullptr), ROW("exits", EXITS, nullptr),
    ROW("hangs", HANGS, nullptr),   ROW("loses-device", LOSES_DEVICE, nullptr),
    ROW("wrong", WRONG, nullptr),   ROW("slow", SLOW, nullptr),
    ROW("idle", NONE, refuse_all),
};
static const tenon_kernel odd_kernels[] = {ROW(ODD_NAME, WRONG, nullptr),
                                           ROW("right", NONE, nullptr)};
static const tenon_kernel safe_kernels[] = {
    ROW("slow", SLOW, nullptr), ROW("wrong", WRONG, nullptr), ROW("right", NONE, nullptr),
    ROW("idle", NONE, refuse_all)};

static tenon_status open_device(const tenon_host *host, const char *const *values,
                                tenon_instance *instance) {
  if (is_asked("open")) abort();
  if (is_asked("slow") && mkdtemp((char[]){"opened-XXXXXX"}) != nullptr) usleep(200000);
  if (marker_path() != nullptr && access(marker_path(), F_OK) == 0) instance->device = "another";
  if (is_asked("name")) {
    instance->device = ODD_NAME;
    instance->kernels = odd_kernels;
    instance->kernel_count = TENON_COUNT(odd_kernels);
  } else if (values[0] != nullptr) {
    instance->kernels = safe_kernels;
    instance->kernel_count = TENON_COUNT(safe_kernels);
  }
  return TENON_OK;
}

static void close_device(void *instance) {
  if (is_asked("close")) abort();
}

// With any value for the option isa, it has only the variants that do no harm.
const tenon_plugin *tenon_backend_v1(const tenon_host *host) {
  static const char *const options[] = {"isa", nullptr};
  static const tenon_plugin plugin = {sizeof plugin, TENON_ABI_VERSION,    "fragile",
                                      kernels,       TENON_COUNT(kernels), options,
                                      open_device,   close_device};
  return &plugin;
}
