// Stands in for libFuzzer: gives a target each file that is named, whole and cut short.
#include "fuzz.h"

int main(int argc, char **argv) {
  static uint8_t data[1 << 20];
  insist(argc > 1, "name some files");
  for (int i = 1; i < argc; i++) {
    FILE *file = fopen(argv[i], "rbe");
    insist(file != nullptr, argv[i]);
    const size_t size = fread(data, 1, sizeof data, file);
    (void)fclose(file);
    for (size_t eighths = 0; eighths <= 8; eighths++)
      (void)LLVMFuzzerTestOneInput(data, size * eighths / 8);
  }
  return EXIT_SUCCESS;
}
