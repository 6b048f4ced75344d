#include "report/report.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static tenon_status jsonl_open(void *state, FILE *to, const cJSON *header) {
  cJSON *copy = cJSON_Duplicate(header, true);
  byte_list line = {nullptr};
  const tenon_status status = bytes_append_json(&line, copy);
  if (status == TENON_OK) (void)fputs(line.data, to);
  free(line.data);
  cJSON_Delete(copy);
  (void)fflush(to);
  return status;
}

// Each case is flushed, so that a sweep that is killed loses none that it has reported.
static tenon_status jsonl_add(void *state, FILE *to, const case_records *added) {
  (void)fwrite(added->text, 1, added->size, to);
  (void)fflush(to);
  return TENON_OK;
}

static const report_format jsonl_format = {.open = jsonl_open, .add = jsonl_add};

static const struct {
  const char *flag;
  const report_format *format;
} kinds[REPORT_KINDS] = {[REPORT_JSONL] = {"--jsonl", &jsonl_format},
                         [REPORT_JUNIT] = {"--junit", &junit_format},
                         [REPORT_HTML] = {"--html", &html_format},
                         [REPORT_TUNING] = {"--tuning", &tuning_format}};

static bool same_file(const char *a, const char *b) {
  struct stat facts[2];
  return a != nullptr && b != nullptr && stat(a, &facts[0]) == 0 && stat(b, &facts[1]) == 0 &&
         S_ISREG(facts[0].st_mode) && facts[0].st_dev == facts[1].st_dev &&
         facts[0].st_ino == facts[1].st_ino;
}

static tenon_status cannot_write(const char *path) {
  return tenon_fail(TENON_INVALID, "cannot write %s: %s", path, strerror(errno));
}

static tenon_status check_stream(const struct report_file *file) {
  return ferror(file->stream) == 0 ? TENON_OK : cannot_write(file->path);
}

// A file behind /dev/stdout is the shell's to share and to empty.
static bool is_own_file(const char *path) {
  struct stat facts;
  return stat(path, &facts) == 0 && S_ISREG(facts.st_mode) && !same_file(path, "/dev/stdout");
}

// Leaves what the file holds as it is.
static tenon_status claim(const char *path, FILE **out) {
  if (same_file(path, "/dev/stdout")) {
    *out = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "w");
  } else {
    *out = fopen(path, "ae");
  }
  if (*out == nullptr) return cannot_write(path);
  // Workers do not inherit this kind of lock. A file system that has none is let be.
  ENSURE(!is_own_file(path) ||
             fcntl(fileno(*out), F_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0 ||
             (errno != EAGAIN && errno != EACCES),
         "another sweep is writing %s; give each its own file, as --shard=auto does", path);
  return TENON_OK;
}

static tenon_status claim_files(report *made, const report_setup *setup) {
  for (int32_t kind = 0; kind < REPORT_KINDS; kind++) {
    const char *path = made->files[kind].path = setup->paths[kind];
    if (path == nullptr) continue;
    for (const char *const *input = setup->inputs; *input != nullptr; input++)
      ENSURE(!same_file(path, *input), "%s would overwrite %s", kinds[kind].flag, *input);
    ENSURE(kind == REPORT_JSONL || !same_file(path, setup->carried_on), "%s would overwrite %s",
           kinds[kind].flag, path);
    for (int32_t other = 0; other < kind; other++) {
      ENSURE(!same_file(path, setup->paths[other]), "%s and %s name the same file",
             kinds[other].flag, kinds[kind].flag);
    }
    TENON_TRY(claim(path, &made->files[kind].stream));
  }
  return TENON_OK;
}

// A file that is carried on is replaced only once its successor holds all its results.
static tenon_status start_draft(report *made) {
  struct report_file *file = &made->files[REPORT_JSONL];
  char path[PATH_MAX];
  struct stat facts;
  if (realpath(file->path, path) == nullptr || stat(path, &facts) != 0)
    return cannot_write(file->path);
  char draft[sizeof made->draft];
  (void)snprintf(draft, sizeof draft, "%s.draft", path);
  (void)fclose(file->stream);
  TENON_TRY(claim(draft, &file->stream));
  memcpy(made->draft, draft, sizeof draft);
  (void)fchmod(fileno(file->stream), facts.st_mode);
  return TENON_OK;
}

static tenon_status adopt_draft(report *made) {
  char path[PATH_MAX];
  (void)snprintf(path, sizeof path, "%.*s", (int)(strrchr(made->draft, '.') - made->draft),
                 made->draft);
  if (fsync(fileno(made->files[REPORT_JSONL].stream)) != 0 || rename(made->draft, path) != 0)
    return cannot_write(path);
  made->draft[0] = '\0';
  return TENON_OK;
}

static tenon_status start_file(struct report_file *file, const report_format *format,
                               const cJSON *header) {
  if (is_own_file(file->path) && ftruncate(fileno(file->stream), 0) != 0)
    return cannot_write(file->path);
  file->state = calloc(format->state_size + 1, 1);
  if (file->state == nullptr) return out_of_memory();
  TENON_TRY(format->open(file->state, file->stream, header));
  return check_stream(file);
}

tenon_status report_open(report *made, const report_setup *setup) {
  made->header = setup->header;
  TENON_TRY(claim_files(made, setup));
  const bool replaces = same_file(setup->paths[REPORT_JSONL], setup->carried_on);
  if (replaces) TENON_TRY(start_draft(made));
  for (int32_t kind = 0; kind < REPORT_KINDS; kind++) {
    if (made->files[kind].stream != nullptr)
      TENON_TRY(start_file(&made->files[kind], kinds[kind].format, setup->header));
  }
  console_start(&made->console, setup->header);
  if (setup->carried_on == nullptr) return TENON_OK;
  made->console.hides_times = true;
  TENON_TRY(
      records_read(setup->carried_on, &(records_reader){.records = report_add, .user = made}));
  made->console.hides_times = false;
  return replaces ? adopt_draft(made) : TENON_OK;
}

tenon_status report_add(void *user, const case_records *added) {
  report *made = user;
  for (int32_t kind = 0; kind < REPORT_KINDS; kind++) {
    const struct report_file *file = &made->files[kind];
    if (file->stream == nullptr) continue;
    TENON_TRY(kinds[kind].format->add(file->state, file->stream, added));
    TENON_TRY(check_stream(file));
  }
  return console_add(&made->console, added);
}

tenon_status report_close(report *made) {
  progress_hide(&made->console.bar);
  tenon_status status = TENON_OK;
  for (int32_t kind = 0; kind < REPORT_KINDS; kind++) {
    struct report_file *file = &made->files[kind];
    if (file->stream == nullptr) continue;
    const report_format *format = kinds[kind].format;
    if (file->state != nullptr && format->close != nullptr) {
      const tenon_status closed = format->close(file->state, file->stream, &made->console);
      if (closed != TENON_OK) status = closed;
    }
    const bool failed = ferror(file->stream) != 0;
    if (fclose(file->stream) != 0 || failed) status = cannot_write(file->path);
    free(file->state);
  }
  if (made->draft[0] != '\0') (void)unlink(made->draft);
  return status;
}
