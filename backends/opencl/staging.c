#include "staging.h"

#include <string.h>

enum { RING_BYTES = STAGING_SLOTS * MOST_STAGED_BYTES };

static cl_int map_ring(staging *ring, cl_command_queue queue) {
  if (ring->mapped != nullptr) return CL_SUCCESS;
  cl_context context = nullptr;
  cl_int result =
      clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, nullptr);
  if (result == CL_SUCCESS && ring->buffer == nullptr)
    ring->buffer = clCreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, RING_BYTES, nullptr, &result);
  if (result == CL_SUCCESS)
    ring->mapped = clEnqueueMapBuffer(queue, ring->buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                                      RING_BYTES, 0, nullptr, nullptr, &result);
  return result;
}

static cl_int await(cl_event *event) {
  if (*event == nullptr) return CL_SUCCESS;
  const cl_int result = clWaitForEvents(1, event);
  clReleaseEvent(*event);
  *event = nullptr;
  return result;
}

// Moves on to a slot that the device is done with. The caller has the lock.
static cl_int take_slot(staging *ring, cl_command_queue queue, char **out_pinned) {
  const cl_int result = map_ring(ring, queue);
  if (result != CL_SUCCESS) return result;
  ring->slot = (ring->slot + 1) % STAGING_SLOTS;
  *out_pinned = ring->mapped + (ptrdiff_t)ring->slot * MOST_STAGED_BYTES;
  return await(&ring->writes[ring->slot]);
}

cl_int staged_write(staging *ring, cl_command_queue queue, tenon_ref to, const void *from,
                    int64_t bytes) {
  pthread_mutex_lock(&ring->lock);
  char *pinned = nullptr;
  cl_int result = take_slot(ring, queue, &pinned);
  if (result == CL_SUCCESS) {
    memcpy(pinned, from, bytes);
    result = clEnqueueWriteBuffer(queue, to.data, CL_FALSE, to.offset, bytes, pinned, 0, nullptr,
                                  &ring->writes[ring->slot]);
  }
  pthread_mutex_unlock(&ring->lock);
  return result == CL_SUCCESS ? clFlush(queue) : result;
}

cl_int staged_read(staging *ring, cl_command_queue queue, void *to, tenon_ref from, int64_t bytes) {
  pthread_mutex_lock(&ring->lock);
  char *pinned = nullptr;
  cl_int result = take_slot(ring, queue, &pinned);
  if (result == CL_SUCCESS)
    result = clEnqueueReadBuffer(queue, from.data, CL_TRUE, from.offset, bytes, pinned, 0, nullptr,
                                 nullptr);
  if (result == CL_SUCCESS) memcpy(to, pinned, bytes);
  pthread_mutex_unlock(&ring->lock);
  return result;
}

void staging_release(staging *ring, cl_command_queue queue) {
  for (int32_t slot = 0; slot < STAGING_SLOTS; slot++) (void)await(&ring->writes[slot]);
  if (ring->mapped != nullptr)
    clEnqueueUnmapMemObject(queue, ring->buffer, ring->mapped, 0, nullptr, nullptr);
  if (ring->buffer != nullptr) clReleaseMemObject(ring->buffer);
}
