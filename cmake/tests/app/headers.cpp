// C++ can include every header, use the defaults, and link.
#include <tenon/backend.h>
#include <tenon/dlpack.h>
#include <tenon/onnx.h>
#include <tenon/tenon.h>

int main() {
  const tenon_conv2d_attrs conv = TENON_CONV2D_DEFAULTS;
  const tenon_fft_attrs fft = TENON_FFT_DEFAULTS;
  const tenon_type type = {TENON_F32, 2, {conv.groups, fft.batch}, {}};
  DLManagedTensor *tensor = nullptr;
  if (tenon_dlpack_create(nullptr, &type, &tensor) != TENON_OK) return 1;
  tensor->deleter(tensor);
  tenon_onnx_close(nullptr);
}
