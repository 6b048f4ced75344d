// The host's disk cache. An entry is a file named after its key, with a checksum before the data.
// It is written under another name and renamed, so processes need no lock, and a damaged entry is
// just a miss.
#ifndef TENON_CORE_HOST_DISK_CACHE_H
#define TENON_CORE_HOST_DISK_CACHE_H

#include "tenon/backend.h"

void *disk_cache_load(const tenon_host *host, const char *key, size_t *out_size);
void disk_cache_store(const tenon_host *host, const char *key, const void *data, size_t size);

#endif
