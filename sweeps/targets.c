#include "targets.h"

#include <string.h>
#include <strings.h>

static void print_warning(void *user, tenon_log_level level, const char *message) {
  if (level == TENON_LOG_WARNING) (void)fprintf(stderr, "warning: %s\n", message);
}

static void print_everything(void *user, tenon_log_level level, const char *message) {
  (void)fprintf(stderr, "%s: %s\n", level == TENON_LOG_WARNING ? "warning" : "note", message);
}

static tenon_status open_backend(const sweep_options *options, const char *name,
                                 tenon_backend **out_backend) {
  const tenon_backend_options settings = {
      TENON_SIZED(tenon_backend_options), .options = options->options,
      .option_count = options->option_count, .ignore_unknown_options = true,
      .log = options->verbose ? print_everything : print_warning};
  return tenon_backend_open(name, &settings, out_backend);
}

static tenon_status add_target(const sweep_options *options, const char *name, targets *opened) {
  ENSURE(opened->count < MAX_TARGETS, "there are more than %d backends", MAX_TARGETS);
  target *added = &opened->list[opened->count];
  added->given = name;
  TENON_TRY(open_backend(options, name, &added->backend));
  opened->count++;
  return TENON_OK;
}

static void note_name(void *user, const char *name) {
  targets *opened = user;
  for (int32_t i = 0; i < opened->found_count; i++) {
    if (strcmp(opened->found[i], name) == 0) return;
  }
  if (strcmp(name, "interp") == 0 || opened->found_count == MAX_TARGETS) return;
  (void)snprintf(opened->found[opened->found_count++], sizeof opened->found[0], "%s", name);
}

static bool has_target_for(const targets *opened, name_hint *hint) {
  for (int32_t i = 0; i < opened->count; i++) {
    if (hint_offer_all(hint, tenon_backend_describe(opened->list[i].backend)->options) >= 0)
      return true;
  }
  return false;
}

// An option that no opened backend takes is a slip, or else was meant for one that is missing.
static tenon_status check_options(const sweep_options *options, const targets *opened,
                                  bool some_are_missing) {
  for (int32_t i = 0; i < options->option_count; i++) {
    name_hint hint = {.wrong = options->options[i].key};
    if (has_target_for(opened, &hint)) continue;
    if (!some_are_missing) return hint_fail(&hint, "--option");
    return tenon_fail(TENON_UNAVAILABLE, "no backend that is available takes the option '%s'",
                      hint.wrong);
  }
  return TENON_OK;
}

static tenon_status check_variant(const char *wanted, const targets *opened) {
  name_hint hint = {.wrong = wanted};
  if (hint_offer(&hint, "all") || hint_offer(&hint, "best")) return TENON_OK;
  for (int32_t i = 0; i < opened->count; i++) {
    const tenon_variant_info *variant = NULL;
    for (int32_t row = 0; (variant = tenon_backend_variant(opened->list[i].backend, row)) != NULL;
         row++) {
      if (strcasecmp(variant->name, wanted) == 0) return TENON_OK;
      if (strstr(hint.all, variant->name) == NULL) hint_offer(&hint, variant->name);
    }
  }
  return hint_fail(&hint, "variant");
}

tenon_status targets_open(const sweep_options *options, targets *opened) {
  TENON_TRY(open_backend(options, "interp", &opened->interpreter));
  for (const char *const *name = options->backends; *name != NULL; name++)
    TENON_TRY(add_target(options, *name, opened));
  if (opened->count == 0) TENON_TRY(tenon_backend_scan(NULL, note_name, opened));
  for (int32_t i = 0; i < opened->found_count; i++) {
    const tenon_status status = add_target(options, opened->found[i], opened);
    if (status == TENON_INVALID) return status;
    if (status != TENON_OK)
      (void)fprintf(stderr, "warning: leaving out backend %s: %s\n", opened->found[i],
                    tenon_error_message());
  }
  if (opened->count == 0) return tenon_fail(TENON_UNAVAILABLE, "no backend is available");
  TENON_TRY(check_options(options, opened, opened->count < opened->found_count));
  return check_variant(options->variant, opened);
}

void targets_close(targets *opened) {
  for (int32_t i = 0; i < opened->count; i++) tenon_backend_close(opened->list[i].backend);
  tenon_backend_close(opened->interpreter);
}
