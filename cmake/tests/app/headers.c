// C11 and C++11 can include every header, use the defaults, and link.
#include <tenon/backend.h>
#include <tenon/dlpack.h>
#include <tenon/onnx.h>
#include <tenon/tenon.h>

int main(void) {
  const tenon_conv2d_attrs conv = TENON_CONV2D_DEFAULTS;
  const tenon_fft_attrs fft = TENON_FFT_DEFAULTS;
  static tenon_type type;
  type.rank = 2;
  type.shape[0] = conv.groups;
  type.shape[1] = fft.batch;
  DLManagedTensor *tensor = NULL;
  if (tenon_dlpack_create(NULL, &type, &tensor) != TENON_OK) return 1;
  tensor->deleter(tensor);
  tenon_onnx_close(NULL);
}
