// MKL, through its own interface, DFTI. Its package has no headers, so what is used is declared
// here.
#include <string.h>

#include "fft_library.h"

enum {
  DFTI_NUMBER_OF_TRANSFORMS = 7,
  DFTI_COMPLEX_STORAGE = 8,
  DFTI_CONJUGATE_EVEN_STORAGE = 10,
  DFTI_PLACEMENT = 11,
  DFTI_INPUT_STRIDES = 12,   // the output's comes next
  DFTI_INPUT_DISTANCE = 14,  // likewise
  DFTI_THREAD_LIMIT = 27,
  DFTI_COMPLEX = 32,
  DFTI_REAL = 33,
  DFTI_SINGLE = 35,
  DFTI_DOUBLE = 36,
  DFTI_COMPLEX_COMPLEX = 39,
  DFTI_REAL_REAL = 42,
  DFTI_INPLACE = 43,
  DFTI_NOT_INPLACE = 44,
};

// Each returns 0 on success.
long DftiCreateDescriptor(void **out_plan, int precision, int domain, long rank, ...);
long DftiSetValue(void *plan, int name, ...);
long DftiCommitDescriptor(void *plan);
long DftiComputeForward(void *plan, void *x, ...);
long DftiComputeBackward(void *plan, void *x, ...);
long DftiFreeDescriptor(void **plan);
int MKL_Set_Num_Threads_Local(int threads);
void MKL_Get_Version_String(char *text, int size);

const char *peer_version(void) {
  static char text[32];
  char whole[200] = {};
  MKL_Get_Version_String(whole, sizeof whole - 1);
  const char *number = whole + strcspn(whole, "0123456789");
  (void)snprintf(text, sizeof text, "MKL %.*s", (int)strcspn(number, "- "), number);
  return text;
}

static long describe_side(void *plan, const tenon_fft_layout *side, int32_t rank, bool is_output) {
  long strides[4] = {};  // after the offset
  for (int32_t axis = 1; axis <= rank; axis++)
    strides[axis] = side->strides[3 - rank + axis] / side->width;
  return DftiSetValue(plan, DFTI_INPUT_STRIDES + is_output, strides) ||
         DftiSetValue(plan, DFTI_INPUT_DISTANCE + is_output, side->strides[0] / side->width);
}

void *library_plan(const transform *planned) {
  const tenon_fft_attrs *attrs = planned->attrs;
  const storage *stored = planned->stored;
  const int32_t rank = attrs->lengths.count;
  const bool is_real = attrs->kind >= TENON_FFT_REAL_FORWARD;
  const int precision = planned->is_wide ? DFTI_DOUBLE : DFTI_SINGLE;
  const int domain = is_real ? DFTI_REAL : DFTI_COMPLEX;
  if (stored->in.is_planar != stored->out.is_planar) return nullptr;
  MKL_Set_Num_Threads_Local(planned->threads);
  void *plan = nullptr;
  if (rank == 1 ? DftiCreateDescriptor(&plan, precision, domain, 1, attrs->lengths.values[0])
                : DftiCreateDescriptor(&plan, precision, domain, rank, attrs->lengths.values))
    return nullptr;
  if (DftiSetValue(plan, is_real ? DFTI_CONJUGATE_EVEN_STORAGE : DFTI_COMPLEX_STORAGE,
                   stored->in.is_planar ? DFTI_REAL_REAL : DFTI_COMPLEX_COMPLEX) ||
      DftiSetValue(plan, DFTI_PLACEMENT, attrs->in_place ? DFTI_INPLACE : DFTI_NOT_INPLACE) ||
      DftiSetValue(plan, DFTI_NUMBER_OF_TRANSFORMS, attrs->batch) ||
      DftiSetValue(plan, DFTI_THREAD_LIMIT, (long)planned->threads) ||
      describe_side(plan, &stored->in, rank, false) ||
      describe_side(plan, &stored->out, rank, true) || DftiCommitDescriptor(plan)) {
    DftiFreeDescriptor(&plan);
    return nullptr;
  }
  return plan;
}

// MKL reads only as many pointers as the plan needs.
void library_run(const transform *planned, int64_t runs) {
  const tenon_fft_kind kind = planned->attrs->kind;
  long (*compute)(void *, void *, ...) = kind == TENON_FFT_FORWARD || kind == TENON_FFT_REAL_FORWARD
                                             ? DftiComputeForward
                                             : DftiComputeBackward;
  const view *x = &planned->x;
  const view *y = &planned->y;
  MKL_Set_Num_Threads_Local(planned->threads);
  for (int64_t i = 0; i < runs; i++)
    compute(planned->plan, x->first, planned->stored->in.is_planar ? x->imag : y->first, y->first,
            y->imag);
}

void library_free(transform *planned) {
  DftiFreeDescriptor(&planned->plan);
}
