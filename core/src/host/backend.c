// Opening a backend: its host table, its options and its tables.
#include "host/backend.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "executable.h"
#include "host/buffer.h"
#include "host/disk_cache.h"
#include "host/loader.h"
#include "ops/op.h"

enum { MAX_THREADS = 1024 };

TENON_PRINTF(3)
static void host_log(const tenon_host *host, tenon_log_level level, const char *format, ...) {
  const tenon_backend *backend = (const tenon_backend *)host;
  if (backend->log == nullptr) return;
  char message[MESSAGE_SIZE];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  backend->log(backend->log_user, level, message);
}

static void host_parallel_for(const tenon_host *host, int64_t count, int32_t threads,
                              tenon_task task, void *argument) {
  thread_pool_run(((const tenon_backend *)host)->pool, count, threads, task, argument);
}

static const char *find_option(const tenon_backend_options *options, const char *key) {
  for (int32_t i = options->option_count - 1; i >= 0; i--) {
    if (strcasecmp(options->options[i].key, key) == 0) return options->options[i].value;
  }
  return nullptr;
}

static tenon_status start_host(tenon_backend *backend, const tenon_backend_options *options) {
  for (int32_t i = 0; i < options->option_count; i++) {
    REQUIRE(options->options[i].key != nullptr && options->options[i].value != nullptr,
            "option %d has a NULL key or value", i);
  }
  long threads = 0;
  const char *text = find_option(options, "threads");
  if (text != nullptr) {
    char *end = nullptr;
    threads = strtol(text, &end, 10);
    REQUIRE(*end == '\0' && threads >= 1 && threads <= MAX_THREADS,
            "threads is '%s', but must be a number from 1 to %d", text, MAX_THREADS);
  }
  backend->log = options->log;
  backend->log_user = options->log_user;
  backend->host = (tenon_host){TENON_SIZED(tenon_host),
                               .thread_count = threads > 0 ? (int32_t)threads : available_cpus(""),
                               .fail = tenon_fail,
                               .reject = reject_value,
                               .log = host_log,
                               .parallel_for = host_parallel_for,
                               .pack = step_pack,
                               .cache_load = disk_cache_load,
                               .cache_store = disk_cache_store,
                               .widen = tenon_widen,
                               .narrow = tenon_narrow,
                               .error_message = tenon_error_message,
                               .op_at = tenon_op_at,
                               .dtype_names = tenon_dtype_names,
                               .queue = options->queue};
  return thread_pool_acquire(backend->host.thread_count, &backend->pool);
}

static tenon_status refuse_plugin(const tenon_backend *backend, const char *reason) {
  (void)tenon_fail(TENON_UNAVAILABLE, "%s is not a usable backend: %s", backend->info.path, reason);
  return TENON_UNAVAILABLE;
}

static tenon_status read_tables(tenon_backend *backend, plugin_entry entry) {
  const tenon_plugin *plugin = &backend->plugin;
  const tenon_plugin *given = entry(&backend->host);
  if (given == nullptr || read_sized_struct(given, &backend->plugin, sizeof *given) != TENON_OK) {
    return refuse_plugin(backend, "it returned no table, or one with no struct_size");
  }
  if (plugin->abi_version != TENON_ABI_VERSION) {
    return tenon_fail(TENON_UNAVAILABLE, "%s was built for ABI version %d, but this is version %d",
                      backend->info.path, plugin->abi_version, TENON_ABI_VERSION);
  }
  if (plugin->name == nullptr) return refuse_plugin(backend, "it has no name");

  const tenon_memory *memory = &backend->memory;
  if (read_sized_struct(plugin->memory != nullptr ? plugin->memory : &host_memory, &backend->memory,
                        sizeof *memory) != TENON_OK ||
      !(memory->allocate && memory->free && memory->write && memory->read && memory->copy &&
        memory->finish)) {
    return refuse_plugin(backend, "its memory table is incomplete");
  }
  const tenon_compiler *compiler = &backend->compiler;
  if (plugin->compiler != nullptr &&
      (read_sized_struct(plugin->compiler, &backend->compiler, sizeof *compiler) != TENON_OK ||
       !(compiler->compile && compiler->destroy_program && compiler->create_runner &&
         compiler->destroy_runner && compiler->bind && compiler->run))) {
    return refuse_plugin(backend, "its compiler table is incomplete");
  }
  return TENON_OK;
}

static tenon_status check_options(const tenon_backend *backend,
                                  const tenon_backend_options *options) {
  for (int32_t i = 0; i < options->option_count && !options->ignore_unknown_options; i++) {
    const char *const *key = backend->info.options;
    while (*key != nullptr && strcasecmp(*key, options->options[i].key) != 0) key++;
    REQUIRE(*key != nullptr, "backend '%s' has no option '%s'", backend->plugin.name,
            options->options[i].key);
  }
  return TENON_OK;
}

static tenon_status open_instance(tenon_backend *backend, const tenon_backend_options *options) {
  const tenon_plugin *plugin = &backend->plugin;
  int32_t count = 0;
  while (plugin->options != nullptr && plugin->options[count] != nullptr) count++;
  const char **keys = region_allocate(&backend->region, count + 3, sizeof *keys);
  const char **values = region_allocate(&backend->region, count, sizeof *values);
  if (keys == nullptr || values == nullptr) return fail_no_memory();
  for (int32_t i = 0; i < count; i++) {
    keys[i] = plugin->options[i];
    values[i] = find_option(options, keys[i]);
  }
  keys[count] = "threads";
  keys[count + 1] = "tuning";
  backend->info.options = keys;
  TENON_TRY(check_options(backend, options));

  backend->instance =
      (tenon_instance){TENON_SIZED(tenon_instance), .device = "host", .kernels = plugin->kernels,
                       .kernel_count = plugin->kernel_count};
  if (plugin->open != nullptr) TENON_TRY(plugin->open(&backend->host, values, &backend->instance));
  backend->opened = true;
  REQUIRE(options->queue == nullptr || backend->instance.queue == options->queue,
          "backend '%s' takes no queue", plugin->name);
  backend->info.queue = backend->instance.queue;
  backend->info.name = plugin->name;
  backend->info.device = backend->instance.device;
  backend->info.driver = backend->instance.driver != nullptr ? backend->instance.driver : "";
  backend->info.thread_count = backend->host.thread_count;
  backend->info.has_device_memory = plugin->memory != nullptr;
  return TENON_OK;
}

static tenon_status read_kernels(tenon_backend *backend) {
  const tenon_instance *instance = &backend->instance;
  if (instance->kernel_count < 1 || instance->kernels == nullptr) {
    return refuse_plugin(backend, "it has no kernels");
  }
  backend->kernels =
      region_allocate(&backend->region, instance->kernel_count, sizeof(tenon_kernel));
  backend->variants =
      region_allocate(&backend->region, instance->kernel_count, sizeof(tenon_variant_info));
  if (backend->kernels == nullptr || backend->variants == nullptr) return fail_no_memory();
  for (int32_t i = 0; i < instance->kernel_count; i++) {
    // The rows lie as far apart as the plug-in's header made them.
    const char *given = (const char *)instance->kernels + i * instance->kernels->struct_size;
    tenon_kernel *row = &backend->kernels[i];
    if (read_sized_struct(given, row, sizeof *row) != TENON_OK || row->name == nullptr ||
        row->op == nullptr || row->dtypes == 0 ||
        (row->run == nullptr && backend->compiler.run == nullptr)) {
      return refuse_plugin(backend, "a kernel lacks its struct_size, name, op, dtypes or run");
    }
    backend->variants[i] =
        (tenon_variant_info){row->name, row->op, row->dtypes, row->tile, row->numerics};
  }
  return TENON_OK;
}

static tenon_status open_backend(tenon_backend *backend, const char *name,
                                 const tenon_backend_options *options) {
  loaded_plugin loaded;
  TENON_TRY(load_plugin(name, options->directories, &loaded));
  backend->library = loaded.library;
  backend->info.path = region_string(&backend->region, loaded.path);
  if (backend->info.path == nullptr) return fail_no_memory();
  TENON_TRY(start_host(backend, options));
  TENON_TRY(read_tables(backend, loaded.entry));
  TENON_TRY(open_instance(backend, options));
  TENON_TRY(read_kernels(backend));
  const char *tuning_path = find_option(options, "tuning");
  return tuning_path != nullptr ? tuning_load(backend, tuning_path) : TENON_OK;
}

tenon_status tenon_backend_open(const char *name, const tenon_backend_options *options,
                                tenon_backend **out_backend) {
  tenon_backend_options given;
  TENON_TRY(read_sized_struct(options, &given, sizeof given));
  REQUIRE_ARGUMENTS(name != nullptr && out_backend != nullptr &&
                    (given.options != nullptr || given.option_count == 0));
  tenon_backend *backend = calloc(1, sizeof *backend);
  if (backend == nullptr) return fail_no_memory();
  atomic_init(&backend->references, 1);
  backend->packed = (packed_table){.lock = PTHREAD_MUTEX_INITIALIZER};
  const tenon_status status = open_backend(backend, name, &given);
  if (status != TENON_OK) {
    tenon_backend_close(backend);
    backend = nullptr;
  }
  *out_backend = backend;
  return status;
}

void tenon_backend_close(tenon_backend *backend) {
  if (backend == nullptr || atomic_fetch_sub(&backend->references, 1) > 1) return;
  if (backend->opened && backend->plugin.close != nullptr) {
    backend->plugin.close(backend->instance.state);
  }
  thread_pool_release(backend->pool);
  if (backend->library != nullptr) dlclose(backend->library);
  region_release(&backend->region);
  free(backend->tuning.nodes);
  free(backend);
}

const tenon_backend_info *tenon_backend_describe(const tenon_backend *backend) {
  return backend != nullptr ? &backend->info : nullptr;
}

const tenon_variant_info *tenon_backend_variant(const tenon_backend *backend, int32_t index) {
  if (backend == nullptr || index < 0 || index >= backend->instance.kernel_count) return nullptr;
  return &backend->variants[index];
}
