#include "tenon/dlpack.h"

#include <inttypes.h>
#include <stdlib.h>

#include "context.h"
#include "status.h"
#include "tensor.h"

// The codes that DLPack gained after its version 0.6.
enum { CODE_BOOL = 6, CODE_F8E4M3 = 10, CODE_F8E4M3FNUZ = 11 };

// The quantized dtypes come after the integers that store them.
static const uint8_t codes[TENON_DTYPE_COUNT] = {
    [TENON_F32] = kDLFloat,   [TENON_F64] = kDLFloat,       [TENON_F16] = kDLFloat,
    [TENON_BF16] = kDLBfloat, [TENON_F8E4M3] = CODE_F8E4M3, [TENON_F8E4M3FNUZ] = CODE_F8E4M3FNUZ,
    [TENON_I8] = kDLInt,      [TENON_U8] = kDLUInt,         [TENON_I32] = kDLInt,
    [TENON_I64] = kDLInt,     [TENON_BOOL] = CODE_BOOL,     [TENON_QS8] = kDLInt,
    [TENON_QU8] = kDLUInt,    [TENON_QC8] = kDLInt};

static DLDataType data_type(tenon_dtype dtype) {
  return (DLDataType){codes[dtype], (uint8_t)(8 * tenon_dtype_size(dtype)), 1};
}

static bool same_data_type(DLDataType a, DLDataType b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}

// The stride of an axis of one element, and any stride of an empty tensor, mean nothing.
static tenon_status check_strides(const DLTensor *tensor, int64_t elements) {
  int64_t dense = 1;
  for (int axis = tensor->ndim - 1; tensor->strides != nullptr && elements > 0 && axis >= 0;
       axis--) {
    REQUIRE(tensor->shape[axis] == 1 || tensor->strides[axis] == dense,
            "the DLPack tensor is not dense and row-major: axis %d has stride %" PRId64
            ", not %" PRId64,
            axis, tensor->strides[axis], dense);
    dense *= tensor->shape[axis];
  }
  return TENON_OK;
}

tenon_status tenon_dlpack_type(const DLTensor *tensor, tenon_type *out_type) {
  REQUIRE_ARGUMENTS(tensor != nullptr && out_type != nullptr &&
                    (tensor->shape != nullptr || tensor->ndim == 0));
  DLDataType part = tensor->dtype;
  const bool is_complex = part.code == kDLComplex;
  if (is_complex) part = (DLDataType){kDLFloat, part.bits / 2, part.lanes};
  REQUIRE(tensor->ndim >= 0 && tensor->ndim <= TENON_MAX_RANK - is_complex,
          "the DLPack tensor's rank %d is not from 0 to %d", tensor->ndim,
          TENON_MAX_RANK - is_complex);
  tenon_type type = {.rank = tensor->ndim};
  while (type.dtype < TENON_DTYPE_COUNT && !same_data_type(data_type(type.dtype), part))
    type.dtype++;
  REQUIRE(type.dtype < TENON_DTYPE_COUNT,
          "there is no dtype for DLPack's code %d with %d bits and %d lanes", tensor->dtype.code,
          tensor->dtype.bits, tensor->dtype.lanes);
  for (int32_t axis = 0; axis < type.rank; axis++) type.shape[axis] = tensor->shape[axis];
  if (is_complex) type.shape[type.rank++] = 2;
  tenon_tensor described;
  TENON_TRY(tenon_tensor_describe(&type, &described));
  TENON_TRY(check_strides(tensor, described.elements));
  *out_type = described.type;
  return TENON_OK;
}

static bool is_on_host(DLDeviceType device) {
  return device == kDLCPU || device == kDLCUDAHost || device == kDLROCMHost;
}

tenon_status tenon_bind_dlpack(tenon_context *context, const char *name, const DLTensor *tensor) {
  const port *target = nullptr;
  TENON_TRY(context_find_port(context, name, &target));
  const tenon_tensor *wanted = target->info.tensor;
  tenon_type given;
  if (tenon_dlpack_type(tensor, &given) != TENON_OK)
    return tenon_fail(TENON_INVALID, "'%s': %s", name, tenon_error_message());
  REQUIRE(same_data_type(data_type(given.dtype), data_type(wanted->type.dtype)) &&
              same_shape(&given, &wanted->type),
          "'%s' is %s, not %s", name, print_type(&wanted->type).text, print_type(&given).text);
  REQUIRE(tensor->data != nullptr || wanted->bytes == 0, "the memory for '%s' is NULL", name);
  REQUIRE(tensor->byte_offset <= TENON_MAX_BYTES, "the byte_offset for '%s' is over 2^48", name);
  if (is_on_host(tensor->device.device_type) || wanted->bytes == 0) {
    void *data = wanted->bytes > 0 ? (char *)tensor->data + tensor->byte_offset : nullptr;
    return target->info.is_output ? tenon_bind_output(context, name, data, wanted->bytes)
                                  : tenon_bind_input(context, name, data, wanted->bytes);
  }
  const tenon_backend *backend = context->executable->backend;
  REQUIRE(backend->instance.dlpack_device != 0 &&
              (int32_t)tensor->device.device_type == backend->instance.dlpack_device,
          "'%s' is on DLPack's device type %d, which backend '%s' cannot reach", name,
          (int)tensor->device.device_type, backend->info.name);
  return context_bind_handle(context, target, tensor->data, (int64_t)tensor->byte_offset);
}

typedef struct managed {
  DLManagedTensor tensor;  // first, so that the deleter finds the rest
  tenon_backend *device;   // held open; nullptr on the host
  int64_t shape[TENON_MAX_RANK], strides[TENON_MAX_RANK];
} managed;

static void delete_managed(DLManagedTensor *tensor) {
  managed *self = (managed *)tensor;
  if (self->device == nullptr) {
    free(tensor->dl_tensor.data);
  } else {
    buffer_release(&(tenon_buffer){self->device, tensor->dl_tensor.data});
    tenon_backend_close(self->device);
  }
  free(self);
}

static tenon_status allocate_data(managed *self, int64_t bytes) {
  enum { DLPACK_ALIGNMENT = 256 };
  void **data = &self->tensor.dl_tensor.data;
  if (self->device == nullptr)
    return posix_memalign(data, DLPACK_ALIGNMENT, tenon_max(bytes, 1)) == 0 ? TENON_OK
                                                                            : fail_no_memory();
  REQUIRE(self->device->instance.dlpack_device != 0,
          "DLPack has no name for the memory of backend '%s'", self->device->info.name);
  tenon_buffer made;
  TENON_TRY(buffer_allocate(&made, self->device, bytes));
  *data = made.handle;
  self->tensor.dl_tensor.device.device_type = (DLDeviceType)self->device->instance.dlpack_device;
  self->device->references++;
  return TENON_OK;
}

tenon_status tenon_dlpack_create(tenon_backend *backend, const tenon_type *type,
                                 DLManagedTensor **out_tensor) {
  REQUIRE_ARGUMENTS(out_tensor != nullptr);
  *out_tensor = nullptr;
  tenon_tensor described;
  TENON_TRY(tenon_tensor_describe(type, &described));
  managed *self = malloc(sizeof *self);
  if (self == nullptr) return fail_no_memory();
  *self = (managed){
      .tensor = {.dl_tensor = {.device = {kDLCPU, 0},
                               .ndim = type->rank,
                               .dtype = data_type(type->dtype),
                               .shape = self->shape,
                               .strides = self->strides},
                 .deleter = delete_managed},
      .device = backend != nullptr && backend->info.has_device_memory ? backend : nullptr};
  int64_t stride = 1;
  for (int32_t axis = type->rank - 1; axis >= 0; axis--) {
    self->shape[axis] = type->shape[axis];
    self->strides[axis] = stride;
    stride *= tenon_max(type->shape[axis], 1);
  }
  const tenon_status status = allocate_data(self, described.bytes);
  if (status == TENON_OK) {
    *out_tensor = &self->tensor;
  } else {
    free(self);
  }
  return status;
}
