#include "host/disk_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

static bool entry_path(XXH128_hash_t key, char path[PATH_MAX]) {
  static const char *const places[][2] = {
      {"TENON_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "/tenon"}, {"HOME", "/.cache/tenon"}};
  for (int32_t i = 0; i < TENON_COUNT(places); i++) {
    const char *base = secure_getenv(places[i][0]);
    if (base == nullptr || base[0] == '\0') continue;
    return snprintf(path, PATH_MAX, "%s%s/%016" PRIx64 "%016" PRIx64, base, places[i][1],
                    key.high64, key.low64) < PATH_MAX;
  }
  return false;
}

// Entries hold code, so one that another user could have written is not read.
static void *read_entry(FILE *file, XXH128_hash_t key, size_t *out_size) {
  struct stat facts;
  uint64_t checksum = 0;
  if (fstat(fileno(file), &facts) != 0 || facts.st_uid != geteuid() ||
      facts.st_size <= (off_t)sizeof checksum || fread(&checksum, sizeof checksum, 1, file) != 1) {
    return nullptr;
  }
  *out_size = facts.st_size - sizeof checksum;
  void *data = malloc(*out_size);
  if (data != nullptr && fread(data, *out_size, 1, file) == 1 &&
      XXH3_64bits_withSeed(data, *out_size, key.low64) == checksum) {
    return data;
  }
  free(data);
  return nullptr;
}

void *disk_cache_load(const tenon_host *host, const char *key, size_t *out_size) {
  const XXH128_hash_t hash = XXH3_128bits(key, strlen(key));
  char path[PATH_MAX];
  FILE *file = entry_path(hash, path) ? fopen(path, "rbe") : nullptr;
  if (file == nullptr) return nullptr;
  void *data = read_entry(file, hash, out_size);
  (void)fclose(file);
  if (data == nullptr) host->log(host, TENON_LOG_INFO, "ignoring the damaged cache entry %s", path);
  return data;
}

static void make_parents(char *path) {
  for (char *slash = strchr(path + 1, '/'); slash != nullptr; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    (void)mkdir(path, S_IRWXU);
    *slash = '/';
  }
}

void disk_cache_store(const tenon_host *host, const char *key, const void *data, size_t size) {
  const XXH128_hash_t hash = XXH3_128bits(key, strlen(key));
  char path[PATH_MAX];
  if (!entry_path(hash, path)) return;
  make_parents(path);
  char draft[PATH_MAX + 8];
  (void)snprintf(draft, sizeof draft, "%s.XXXXXX", path);
  const int file = mkostemp(draft, O_CLOEXEC);
  if (file >= 0) {
    const uint64_t checksum = XXH3_64bits_withSeed(data, size, hash.low64);
    const bool written = write(file, &checksum, sizeof checksum) == (ssize_t)sizeof checksum &&
                         write(file, data, size) == (ssize_t)size;
    if (close(file) == 0 && written && rename(draft, path) == 0) return;
  }
  host->log(host, TENON_LOG_INFO, "cannot write the cache entry %s: %s", path, strerror(errno));
  if (file >= 0) (void)unlink(draft);
}
