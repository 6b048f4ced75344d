#include "streaming.h"

#include <stdatomic.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

enum { USUAL_BYTES = 32 << 20, USUAL_SHARERS = 64 };

// One of the processor's level 3 caches. sysconf would give the sum of all that an AMD socket has,
// of which a core uses one.
typedef struct last_cache {
  int32_t kilobytes, sharers;
} last_cache;

static last_cache find_last_cache(void) {
#ifdef __x86_64__
  static const uint32_t leaves[] = {0x8000001d, 4};  // AMD's and Intel's, which have one format
  for (int32_t i = 0; i < TENON_COUNT(leaves); i++) {
    uint32_t a = 0;
    uint32_t b = 0;
    uint32_t c = 0;
    uint32_t d = 0;
    if (!__get_cpuid_count(leaves[i], 3, &a, &b, &c, &d) || (a >> 5 & 7) != 3) continue;
    const int64_t set_bytes =
        (int64_t)((b >> 22) + 1) * ((b >> 12 & 0x3ff) + 1) * ((b & 0xfff) + 1);
    return (last_cache){(int32_t)(set_bytes * (c + 1) >> 10), (int32_t)(a >> 14 & 0xfff) + 1};
  }
#endif
  return (last_cache){USUAL_BYTES >> 10, USUAL_SHARERS};
}

double cache_fill(const tenon_step *step) {
  // In a virtual machine, asking takes many microseconds.
  static _Atomic last_cache known;
  last_cache cache = known;
  if (cache.sharers == 0) known = cache = find_last_cache();
  const tenon_node *node = step->node;
  double bytes = (double)node->outputs[0]->bytes;
  for (int32_t i = 0; i < node->input_count; i++) {
    if (node->inputs[i] != nullptr) bytes += (double)node->inputs[i]->bytes;
  }
  const int64_t caches = tenon_ceil_div(step->host->thread_count, cache.sharers);
  return bytes / 1024 / (double)(cache.kilobytes * caches);
}
