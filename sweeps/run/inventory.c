#include "run/inventory.h"

#include <string.h>

#include "run/crew.h"
#include "run/targets.h"

static void print_words(const cJSON *list) {
  const cJSON *word = nullptr;
  cJSON_ArrayForEach(word, list) print_texts(stdout, TEXT_LINE, " %s", word->valuestring);
}

// Variants stay in their order, which is best first.
static void print_variants(const cJSON *variants) {
  for (const cJSON *first = variants->child; first != nullptr; first = first->next) {
    const char *op = text_of(first, "op");
    const cJSON *each = variants->child;
    while (each != nullptr && strcmp(text_of(each, "op"), op) != 0) each = each->next;
    if (each != first) continue;
    print_texts(stdout, TEXT_LINE, "  %s\n", op);
    for (; each != nullptr; each = each->next) {
      const tenon_variant_info variant = variant_from_json(each);
      if (strcmp(variant.op, op) != 0) continue;
      print_texts(stdout, TEXT_LINE, "    %s", variant.name);
      printf("%*s", (int)tenon_max(28 - (int64_t)strlen(variant.name), 0), "");
      if (variant.tile.mr != 0) printf(" tile %dx%d,", variant.tile.mr, variant.tile.nr);
      print_words(cJSON_GetObjectItem(each, "dtypes"));
      printf("\n");
    }
  }
}

static void print_backend(const cJSON *backend) {
  print_texts(stdout, TEXT_LINE, "backend %s\n  file: %s\n  device: %s\n",
              text_of(backend, "backend"), text_of(backend, "path"), text_of(backend, "device"));
  if (text_of(backend, "driver")[0] != '\0')
    print_texts(stdout, TEXT_LINE, "  driver: %s\n", text_of(backend, "driver"));
  printf("  options:");
  print_words(cJSON_GetObjectItem(backend, "options"));
  printf("\n");
  print_variants(cJSON_GetObjectItem(backend, "variants"));
}

// Each has a process of its own, so one that crashes as it loads hides no other.
static bool print_one(const plan *agreed, const char *name) {
  plan alone = *agreed;
  alone.options.backends = TENON_NAMES(name);
  crew *team = crew_create(&alone, (delivery){nullptr});
  const cJSON *backends = nullptr;
  const tenon_status status = team != nullptr ? crew_survey(team, &backends) : out_of_memory();
  if (status == TENON_OK) {
    print_backend(backends->child);
  } else {
    print_texts(stdout, TEXT_TERMINAL, "backend %s\n  unavailable: %s\n", name,
                tenon_error_message());
  }
  crew_destroy(team);
  return status == TENON_OK;
}

tenon_status inventory_print(const plan *agreed) {
  const char *const *named = agreed->options.backends;
  backend_names found = {.count = 0};
  if (*named == nullptr) TENON_TRY(find_backends(&found));
  bool is_usable = *named != nullptr;
  for (; *named != nullptr; named++) is_usable &= print_one(agreed, *named);
  for (int32_t i = 0; i < found.count; i++) is_usable |= print_one(agreed, found.list[i]);
  (void)fflush(stdout);
  return is_usable ? TENON_OK : tenon_fail(TENON_UNAVAILABLE, "a backend is missing");
}
