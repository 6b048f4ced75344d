#include "programs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "signals.h"

static const unsigned char params_h[] = {
#embed "kernels/params.h"
    , 0};
static const unsigned char common_cl[] = {
#embed "kernels/common.cl"
    , 0};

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
  char *text = nullptr;
  size_t size = 0;
  FILE *stream = open_memstream(&text, &size);
  if (stream == nullptr) return nullptr;
  bool written = fprintf(stream, "// %s; %s; %s\n%s%s", on->name, on->driver, request->options,
                         params_h, common_cl) > 0;
  for (int32_t i = 0; i < MAX_SOURCES && request->sources[i] != nullptr; i++) {
    written &= fprintf(stream, "%s", request->sources[i]) >= 0;
  }
  if (fclose(stream) == 0 && written) return text;
  free(text);
  return nullptr;
}

static cl_program build_binary(const device *on, const char *options, const char *binary,
                               size_t size, cl_int *result) {
  const unsigned char *binaries[] = {(const unsigned char *)binary};
  cl_program program =
      clCreateProgramWithBinary(on->context, 1, &on->id, &size, binaries, nullptr, result);
  if (program != nullptr) *result = clBuildProgram(program, 1, &on->id, options, nullptr, nullptr);
  return program;
}

static bool load_cached(const device *on, const char *text, program_request *request) {
  size_t size = 0;
  char *binary = on->host->cache_load(on->host, text, &size);
  if (binary == nullptr) return false;
  cl_int result = CL_SUCCESS;
  cl_program program = build_binary(on, request->options, binary, size, &result);
  free(binary);
  if (result == CL_SUCCESS) {
    request->built = program;
  } else if (program != nullptr) {
    clReleaseProgram(program);
  }
  return result == CL_SUCCESS;
}

// Two zero bytes follow the binary. Returns nullptr if there is none.
static char *read_binary(cl_program program, size_t *size) {
  if (clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof *size, size, nullptr) !=
          CL_SUCCESS ||
      *size == 0)
    return nullptr;
  char *binary = calloc(*size + 2, 1);
  if (binary != nullptr &&
      clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, nullptr) == CL_SUCCESS)
    return binary;
  free(binary);
  return nullptr;
}

// NVIDIA's binaries are PTX text for sm_90. This makes one a program for sm_90a, one byte longer,
// in which the marked comments of kernels/wgmma.cl are instructions.
static bool retarget(char *ptx, size_t *size) {
  static const char target[] = ".target sm_90,";
  static const char mark[] = "//sm_90a";
  char *at = ptx != nullptr ? strstr(ptx, target) : nullptr;
  if (at == nullptr) return false;
  at += strlen(target) - 1;
  memmove(at + 1, at, strlen(at) + 1);
  *at = 'a';
  *size += 1;
  while ((at = strstr(at, mark)) != nullptr) memset(at, ' ', strlen(mark));
  return true;
}

static void read_log(const device *on, cl_program program, built_program *failed) {
  size_t size = 0;
  (void)clGetProgramBuildInfo(program, on->id, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
  char *log = calloc(size + 1, 1);
  if (log == nullptr) return;
  (void)clGetProgramBuildInfo(program, on->id, CL_PROGRAM_BUILD_LOG, size, log, nullptr);
  (void)snprintf(failed->log, sizeof failed->log, "%s", log);
  free(log);
}

static void compile_text(const device *on, const char *text, built_program *entry) {
  cl_program program = clCreateProgramWithSource(on->context, 1, &text, nullptr, &entry->result);
  if (program == nullptr) return;
  program_request *request = &entry->request;
  entry->result = clBuildProgram(program, 1, &on->id, request->options, nullptr, nullptr);
  size_t size = 0;
  char *binary = entry->result == CL_SUCCESS && !request->is_standalone
                     ? read_binary(program, &size)
                     : nullptr;
  if (entry->result == CL_SUCCESS && request->has_wgmma) {
    clReleaseProgram(program);
    entry->result = CL_INVALID_BINARY;
    program = retarget(binary, &size)
                  ? build_binary(on, request->options, binary, size, &entry->result)
                  : nullptr;
  }
  if (entry->result == CL_SUCCESS) {
    request->built = program;
    if (binary != nullptr) on->host->cache_store(on->host, text, binary, size);
    on->host->log(on->host, TENON_LOG_INFO, "built a program with %s", request->options);
  } else if (program != nullptr) {
    read_log(on, program, entry);
    clReleaseProgram(program);
  }
  free(binary);
}

static void build_one(void *argument, int64_t index, int32_t thread) {
  const build_job *job = argument;
  built_program *entry = job->programs[index];
  if (entry->request.is_standalone) {
    compile_text(job->on, (const char *)entry->request.sources[0], entry);
    return;
  }
  char *text = program_text(job->on, &entry->request);
  entry->result = text != nullptr ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY;
  if (text != nullptr && !load_cached(job->on, text, &entry->request))
    compile_text(job->on, text, entry);
  free(text);
}

static built_program *find_or_add(device *on, const program_request *request) {
  built_program *entry = on->programs;
  while (entry != nullptr &&
         (memcmp(entry->request.sources, request->sources, sizeof request->sources) != 0 ||
          strcmp(entry->request.options, request->options) != 0)) {
    entry = entry->next;
  }
  if (entry != nullptr) return entry;
  entry = malloc(sizeof *entry);
  if (entry == nullptr) return nullptr;
  *entry = (built_program){.request = *request, .next = on->programs};
  on->programs = entry;
  return entry;
}

static tenon_status build_missing(device *on, program_request *const *requests, int64_t count,
                                  built_program **missing) {
  int64_t missing_count = 0;
  for (int64_t i = 0; i < count; i++) {
    built_program *entry = find_or_add(on, requests[i]);
    if (entry == nullptr) return device_check(on, CL_OUT_OF_HOST_MEMORY, "building a program");
    int64_t at = 0;
    while (at < missing_count && missing[at] != entry) at++;
    if (entry->request.built == nullptr && at == missing_count) missing[missing_count++] = entry;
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
  if (missing == nullptr) return device_check(on, CL_OUT_OF_HOST_MEMORY, "building a program");
  pthread_mutex_lock(&on->programs_lock);
  const tenon_status status = build_missing(on, requests, count, missing);
  pthread_mutex_unlock(&on->programs_lock);
  free(missing);
  return status;
}

void release_programs(device *on) {
  while (on->programs != nullptr) {
    built_program *entry = on->programs;
    on->programs = entry->next;
    if (entry->request.built != nullptr) clReleaseProgram(entry->request.built);
    free(entry);
  }
}
