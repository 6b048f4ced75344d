#include "host/loader.h"

#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "status.h"

#define PREFIX "libtenon-"
#define SUFFIX ".so"
// Named like a plug-in and installed among them, but a library.
#define ONNX_LIBRARY PREFIX "onnx" SUFFIX

// Gets a directory that is not NUL-terminated, and returns true to stop the search.
typedef bool (*directory_visitor)(void *argument, const char *directory, int length);

static char own_directory[PATH_MAX];

// At load time, since the loader's path may be relative and the working directory may change.
__attribute__((constructor)) static void find_own_directory(void) {
  Dl_info self;
  if (dladdr(own_directory, &self) != 0 && realpath(self.dli_fname, own_directory) != nullptr) {
    *strrchr(own_directory, '/') = '\0';
  }
}

// An empty entry is passed over: it never means the working directory.
static void search(const char *const *directories, directory_visitor visit, void *argument) {
  for (; directories != nullptr && *directories != nullptr; directories++) {
    const int length = (int)strlen(*directories);
    if (length > 0 && visit(argument, *directories, length)) return;
  }
  const char *path = secure_getenv("TENON_BACKEND_PATH");
  while (path != nullptr && *path != '\0') {
    const int length = (int)strcspn(path, ":");
    if (length > 0 && visit(argument, path, length)) return;
    path += length + (path[length] == ':');
  }
  if (own_directory[0] != '\0') visit(argument, own_directory, (int)strlen(own_directory));
}

typedef struct attempt {
  const char *name;
  loaded_plugin *plugin;
} attempt;

// Adds a line to the error message when it fails.
static bool try_file(loaded_plugin *plugin) {
  void *library = dlopen(plugin->path, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    const char *why = dlerror();
    // The loader names the file that it misses, which may be a dependency.
    const bool named = strncmp(why, plugin->path, strlen(plugin->path)) == 0;
    (void)tenon_fail(TENON_UNAVAILABLE, "%s\n  %s%s%s", tenon_error_message(),
                     named ? "" : plugin->path, named ? "" : ": ", why);
    return false;
  }
  void *symbol = dlsym(library, "tenon_backend_v1");
  if (symbol == nullptr) {
    (void)tenon_fail(TENON_UNAVAILABLE,
                     "%s\n  %s: it does not export tenon_backend_v1, so it is not a backend, or "
                     "was built for another ABI",
                     tenon_error_message(), plugin->path);
    dlclose(library);
    return false;
  }
  memcpy(&plugin->entry, &symbol, sizeof symbol);
  plugin->library = library;
  return true;
}

// The first file of the name settles it: a broken build must not give way to another copy unseen.
static bool try_directory(void *argument, const char *directory, int length) {
  const attempt *load = argument;
  (void)snprintf(load->plugin->path, PATH_MAX, "%.*s/" PREFIX "%s" SUFFIX, length, directory,
                 load->name);
  return try_file(load->plugin) || access(load->plugin->path, F_OK) == 0;
}

tenon_status load_plugin(const char *name, const char *const *directories, loaded_plugin *out) {
  out->library = nullptr;
  (void)tenon_fail(TENON_UNAVAILABLE, "cannot load backend '%s'. Tried:", name);
  if (strchr(name, '/') != nullptr) {
    (void)snprintf(out->path, sizeof out->path, "%s", name);
    try_file(out);
  } else {
    search(directories, try_directory, &(attempt){name, out});
  }
  return out->library != nullptr ? TENON_OK : TENON_UNAVAILABLE;
}

typedef struct scan {
  void (*found)(void *user, const char *name);
  void *user;
} scan;

static bool scan_directory(void *argument, const char *directory, int length) {
  const scan *listing = argument;
  char path[PATH_MAX];
  (void)snprintf(path, sizeof path, "%.*s", length, directory);
  struct dirent **entries = nullptr;
  const int count = scandir(path, &entries, nullptr, alphasort);
  for (int i = 0; i < count; i++) {
    char *file = entries[i]->d_name;
    char *suffix = strrchr(file, '.');
    if (strncmp(file, PREFIX, strlen(PREFIX)) == 0 && suffix != nullptr &&
        strcmp(suffix, SUFFIX) == 0 && strcmp(file, ONNX_LIBRARY) != 0) {
      *suffix = '\0';
      listing->found(listing->user, file + strlen(PREFIX));
    }
    free(entries[i]);
  }
  free(entries);
  return false;
}

tenon_status tenon_backend_scan(const tenon_backend_options *options,
                                void (*found)(void *user, const char *name), void *user) {
  tenon_backend_options given;
  TENON_TRY(read_sized_struct(options, &given, sizeof given));
  REQUIRE_ARGUMENTS(found != nullptr);
  search(given.directories, scan_directory, &(scan){found, user});
  return TENON_OK;
}
