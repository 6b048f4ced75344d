// Reads a .npy file, and all of the data that it is said to have.
#include "npy.h"

#include <string.h>

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const char *path = as_file(data, size);
  pool owner = {nullptr};
  tenon_tensor tensor;
  if (npy_read(path, &owner, &tensor, &(bool){false}) == TENON_OK) {
    insist(tensor.bytes <= (int64_t)size, "a tensor is larger than its file");
    void *copy = pool_take(&owner, tensor.bytes);
    insist(copy != nullptr &&
               memcmp(memcpy(copy, tensor.data, tensor.bytes), tensor.data, tensor.bytes) == 0,
           "the data cannot be read");
  } else {
    insist(strstr(tenon_error_message(), path) != nullptr, "a refusal names no file");
  }
  pool_free(&owner);
  return 0;
}
