#include "programs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "signals.h"

extern const char source_params_h[], source_common_cl[];

typedef struct built_program {
  program_request request;
  cl_int result;
  char log[2048];
  struct built_program *next;
} built_program;

typedef struct build_job {
  const device *on;
  built_program **programs;
} build_job;

// The device and the options as a comment, then the source: the program's text and its cache key.
static char *program_text(const device *on, const program_request *request) {
  char *text = NULL;
  size_t size = 0;
  FILE *stream = open_memstream(&text, &size);
  if (stream == NULL) return NULL;
  bool written = fprintf(stream, "// %s; %s; %s\n%s%s", on->name, on->driver, request->options,
                         source_params_h, source_common_cl) > 0;
  for (int32_t i = 0; i < MAX_SOURCES && request->sources[i] != NULL; i++) {
    written &= fputs(request->sources[i], stream) >= 0;
  }
  if (fclose(stream) == 0 && written) return text;
  free(text);
  return NULL;
}

static bool load_cached(const device *on, const char *text, program_request *request) {
  size_t size = 0;
  unsigned char *binary = on->host->cache_load(on->host, text, &size);
  if (binary == NULL) return false;
  const unsigned char *binaries[] = {binary};
  cl_program program =
      clCreateProgramWithBinary(on->context, 1, &on->id, &size, binaries, NULL, NULL);
  free(binary);
  if (program == NULL) return false;
  if (clBuildProgram(program, 1, &on->id, request->options, NULL, NULL) != CL_SUCCESS) {
    clReleaseProgram(program);
    return false;
  }
  request->built = program;
  return true;
}

static void store_binary(const device *on, const char *text, cl_program program) {
  size_t size = 0;
  if (clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL) != CL_SUCCESS ||
      size == 0)
    return;
  unsigned char *binary = malloc(size);
  if (binary != NULL &&
      clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL) == CL_SUCCESS) {
    on->host->cache_store(on->host, text, binary, size);
  }
  free(binary);
}

static void read_log(const device *on, cl_program program, built_program *failed) {
  size_t size = 0;
  (void)clGetProgramBuildInfo(program, on->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
  char *log = calloc(size + 1, 1);
  if (log == NULL) return;
  (void)clGetProgramBuildInfo(program, on->id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
  (void)snprintf(failed->log, sizeof failed->log, "%s", log);
  free(log);
}

static void compile_text(const device *on, const char *text, built_program *entry) {
  cl_program program = clCreateProgramWithSource(on->context, 1, &text, NULL, &entry->result);
  if (program == NULL) return;
  entry->result = clBuildProgram(program, 1, &on->id, entry->request.options, NULL, NULL);
  if (entry->result != CL_SUCCESS) {
    read_log(on, program, entry);
    clReleaseProgram(program);
    return;
  }
  entry->request.built = program;
  if (!entry->request.is_standalone) store_binary(on, text, program);
  on->host->log(on->host, TENON_LOG_INFO, "built a program with %s", entry->request.options);
}

static void build_one(void *argument, int64_t index, int32_t thread) {
  const build_job *job = argument;
  built_program *entry = job->programs[index];
  if (entry->request.is_standalone) {
    compile_text(job->on, entry->request.sources[0], entry);
    return;
  }
  char *text = program_text(job->on, &entry->request);
  entry->result = text != NULL ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY;
  if (text != NULL && !load_cached(job->on, text, &entry->request))
    compile_text(job->on, text, entry);
  free(text);
}

static built_program *find_or_add(device *on, const program_request *request) {
  built_program *entry = on->programs;
  while (entry != NULL &&
         (memcmp(entry->request.sources, request->sources, sizeof request->sources) != 0 ||
          strcmp(entry->request.options, request->options) != 0)) {
    entry = entry->next;
  }
  if (entry != NULL) return entry;
  entry = malloc(sizeof *entry);
  if (entry == NULL) return NULL;
  *entry = (built_program){.request = *request, .next = on->programs};
  on->programs = entry;
  return entry;
}

static tenon_status build_missing(device *on, program_request *const *requests, int64_t count,
                                  built_program **missing) {
  int64_t missing_count = 0;
  for (int64_t i = 0; i < count; i++) {
    built_program *entry = find_or_add(on, requests[i]);
    if (entry == NULL) return device_check(on, CL_OUT_OF_HOST_MEMORY, "building a program");
    int64_t at = 0;
    while (at < missing_count && missing[at] != entry) at++;
    if (entry->request.built == NULL && at == missing_count) missing[missing_count++] = entry;
  }
  if (missing_count > 0) {
    signal_handlers handlers;
    save_signal_handlers(&handlers);
    on->host->parallel_for(on->host, missing_count, on->host->thread_count, build_one,
                           &(build_job){on, missing});
    restore_signal_handlers(&handlers);
  }
  for (int64_t i = 0; i < count; i++) {
    const built_program *entry = find_or_add(on, requests[i]);
    if (entry->result == CL_BUILD_PROGRAM_FAILURE) {
      return on->host->fail(TENON_DEVICE_ERROR, "%s cannot build a program with %s:\n%s", on->name,
                            entry->request.options, entry->log);
    }
    TENON_TRY(device_check(on, entry->result, "building a program"));
    requests[i]->built = entry->request.built;
  }
  return TENON_OK;
}

tenon_status build_programs(device *on, program_request *const *requests, int64_t count) {
  built_program **missing = calloc(count + 1, sizeof(built_program *));
  if (missing == NULL) return device_check(on, CL_OUT_OF_HOST_MEMORY, "building a program");
  pthread_mutex_lock(&on->programs_lock);
  const tenon_status status = build_missing(on, requests, count, missing);
  pthread_mutex_unlock(&on->programs_lock);
  free(missing);
  return status;
}

void release_programs(device *on) {
  while (on->programs != NULL) {
    built_program *entry = on->programs;
    on->programs = entry->next;
    if (entry->request.built != NULL) clReleaseProgram(entry->request.built);
    free(entry);
  }
}
