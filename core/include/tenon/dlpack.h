// Exchanging tensors with other libraries through DLPack, without copies. This header alone needs
// DLPack's.
#ifndef TENON_DLPACK_H
#define TENON_DLPACK_H

#include <dlpack/dlpack.h>

#include "tenon.h"

#ifdef __cplusplus
extern "C" {
#endif

// The type of a dense, row-major tensor. Complex values get a last axis of 2.
TENON_EXPORT tenon_status tenon_dlpack_type(const DLTensor *tensor, tenon_type *out_type);

// Binds an input or an output. The tensor has the port's dtype and shape, a quantized port taking
// its stored integers. It lies in host memory, which must last while it is bound, or in that of the
// backend's device.
TENON_EXPORT tenon_status tenon_bind_dlpack(tenon_context *context, const char *name,
                                            const DLTensor *tensor);

// A new tensor with undefined contents, where `backend` computes, or on the host for NULL. Bind it
// as an output, run, and hand it on. Its deleter may be called after the backend is closed.
TENON_EXPORT tenon_status tenon_dlpack_create(tenon_backend *backend, const tenon_type *type,
                                              DLManagedTensor **out_tensor);

#ifdef __cplusplus
}
#endif

#endif
