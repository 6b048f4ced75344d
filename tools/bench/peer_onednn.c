// oneDNN, on NHWC tensors, with weights reordered beforehand to the layout that it asks for.
#include <dnnl.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "peer.h"

enum { MAX_ARGUMENTS = 300 };

struct peer {
  const problem *drawn;
  int32_t threads;
  dnnl_primitive_attr_t attr;
  dnnl_primitive_desc_t plan;
  dnnl_primitive_t primitive;
  dnnl_memory_desc_t layouts[2 * MAX_ARGUMENTS];
  int32_t layout_count;
  dnnl_exec_arg_t arguments[MAX_ARGUMENTS];
  int32_t argument_count;
  dnnl_memory_t result;
};

static dnnl_engine_t engine;
static dnnl_stream_t stream;

const char *peer_version(void) {
  static char text[32];
  const dnnl_version_t *version = dnnl_version();
  (void)snprintf(text, sizeof text, "oneDNN %d.%d.%d", version->major, version->minor,
                 version->patch);
  return text;
}

static dnnl_data_type_t data_type(tenon_dtype dtype) {
  static const dnnl_data_type_t types[TENON_DTYPE_COUNT] = {
      [TENON_F32] = dnnl_f32, [TENON_F16] = dnnl_f16, [TENON_BF16] = dnnl_bf16,
      [TENON_I32] = dnnl_s32, [TENON_I8] = dnnl_s8,   [TENON_QS8] = dnnl_s8,
      [TENON_QC8] = dnnl_s8,  [TENON_QU8] = dnnl_u8};
  return types[dtype];
}

static dnnl_memory_desc_t layout(peer *self, tenon_dtype dtype, int32_t rank, const int64_t *shape,
                                 dnnl_format_tag_t tag) {
  dnnl_memory_desc_t *made = &self->layouts[self->layout_count++];
  dnnl_dims_t dims = {};
  memcpy(dims, shape, rank * sizeof *shape);
  dnnl_memory_desc_create_with_tag(made, rank, dims, data_type(dtype), tag);
  return *made;
}

static dnnl_memory_desc_t image_layout(peer *self, const tenon_type *type) {
  const int64_t *s = type->shape;
  return layout(self, type->dtype, 4, (const int64_t[]){s[0], s[3], s[1], s[2]}, dnnl_nhwc);
}

static dnnl_memory_desc_t dense_layout(peer *self, const tenon_type *type) {
  static const dnnl_format_tag_t tags[] = {dnnl_a, dnnl_a, dnnl_ab, dnnl_abc, dnnl_abcd};
  return layout(self, type->dtype, type->rank, type->shape, tags[tenon_min(type->rank, 4)]);
}

static void *memory_data(const_dnnl_memory_t memory) {
  void *data = nullptr;
  dnnl_memory_get_data_handle(memory, &data);
  return data;
}

static void run_once(const_dnnl_primitive_desc_t plan, const dnnl_exec_arg_t *arguments,
                     int32_t count) {
  dnnl_primitive_t primitive = nullptr;
  dnnl_primitive_create(&primitive, plan);
  dnnl_primitive_execute(primitive, stream, count, arguments);
  dnnl_stream_wait(stream);
  dnnl_primitive_destroy(primitive);
}

// Adds an argument in the layout `wanted`, filled from `data` if that is not nullptr.
static dnnl_memory_t add_argument(peer *self, int argument, const_dnnl_memory_desc_t wanted,
                                  const_dnnl_memory_desc_t given, const void *data) {
  dnnl_memory_t memory = nullptr;
  dnnl_memory_create(&memory, wanted, engine, DNNL_MEMORY_ALLOCATE);
  self->arguments[self->argument_count++] = (dnnl_exec_arg_t){argument, memory};
  if (data == nullptr) return memory;
  dnnl_memory_t source = nullptr;
  dnnl_primitive_desc_t reorder = nullptr;
  dnnl_memory_create(&source, given, engine, (void *)(uintptr_t)data);
  dnnl_reorder_primitive_desc_create(&reorder, given, engine, wanted, engine, nullptr);
  run_once(reorder, (const dnnl_exec_arg_t[]){{DNNL_ARG_FROM, source}, {DNNL_ARG_TO, memory}}, 2);
  dnnl_primitive_desc_destroy(reorder);
  dnnl_memory_destroy(source);
  return memory;
}

static void bind_vector(peer *self, int argument, tenon_dtype dtype, int64_t count,
                        const void *data) {
  const_dnnl_memory_desc_t vector = layout(self, dtype, 1, &count, dnnl_a);
  add_argument(self, argument, vector, vector, data);
}

static void quantize_argument(peer *self, int argument, const tenon_type *type, int channel_mask) {
  if (!tenon_dtype_in(type->dtype, TENON_DTYPES_QUANTIZED)) return;
  const tenon_quantization *q = &type->quantization;
  const bool per_channel = type->dtype == TENON_QC8;
  dnnl_primitive_attr_set_scales_mask(self->attr, argument, per_channel ? channel_mask : 0);
  bind_vector(self, DNNL_ARG_ATTR_SCALES | argument, TENON_F32,
              per_channel ? type->shape[q->channel_axis] : 1,
              per_channel ? q->channel_scales : &q->scale);
  if (q->zero_point == 0) return;
  dnnl_primitive_attr_set_zero_points_mask(self->attr, argument, 0);
  bind_vector(self, DNNL_ARG_ATTR_ZERO_POINTS | argument, TENON_I32, 1, &q->zero_point);
}

typedef struct product_layouts {
  const_dnnl_memory_desc_t x, w, any_w, bias, y;
} product_layouts;

// oneDNN adds a quantized product's bias as a real.
static const_dnnl_memory_desc_t start_product(peer *self, int channel_mask, int32_t bias_rank) {
  const problem *drawn = self->drawn;
  quantize_argument(self, DNNL_ARG_SRC, &drawn->inputs[0].tensor.type, 0);
  quantize_argument(self, DNNL_ARG_WEIGHTS, &drawn->inputs[1].tensor.type, channel_mask);
  quantize_argument(self, DNNL_ARG_DST, &drawn->outputs[0].type, 0);
  if (drawn->input_count <= TENON_INPUT_BIAS || drawn->inputs[TENON_INPUT_BIAS].is_absent)
    return nullptr;
  const problem_input *bias = &drawn->inputs[TENON_INPUT_BIAS];
  const int64_t shape[] = {1, 1, bias->tensor.elements};
  const_dnnl_memory_desc_t made =
      layout(self, TENON_F32, bias_rank, shape + 3 - bias_rank, bias_rank == 1 ? dnnl_a : dnnl_abc);
  add_argument(self, DNNL_ARG_BIAS, made, made,
               bias->reals != nullptr ? bias->reals : bias->tensor.data);
  return made;
}

static void bind_product(peer *self, const product_layouts *l) {
  if (self->plan == nullptr) return;
  add_argument(self, DNNL_ARG_SRC, l->x, l->x, self->drawn->inputs[0].tensor.data);
  add_argument(self, DNNL_ARG_WEIGHTS,
               dnnl_primitive_desc_query_md(self->plan, dnnl_query_weights_md, 0), l->w,
               self->drawn->inputs[1].tensor.data);
  self->result = add_argument(self, DNNL_ARG_DST, l->y, nullptr, nullptr);
}

// Way 0 is the matmul primitive, and way 1 the inner product.
static void plan_product(peer *self, product_shape s, int32_t way) {
  const problem *drawn = self->drawn;
  const tenon_dtype x = drawn->inputs[0].tensor.type.dtype;
  const bool is_constant = drawn->inputs[1].is_constant;
  product_layouts l = {nullptr};
  if (way == 0) {
    const int64_t w[] = {s.batch, s.k, s.n};
    l.x = layout(self, x, 3, (const int64_t[]){s.batch, s.m, s.k},
                 s.transpose_a ? dnnl_acb : dnnl_abc);
    l.w = layout(self, x, 3, w, s.transpose_b ? dnnl_acb : dnnl_abc);
    l.any_w = is_constant ? layout(self, x, 3, w, dnnl_format_tag_any) : l.w;
    l.y = layout(self, x, 3, (const int64_t[]){s.batch, s.m, s.n}, dnnl_abc);
    l.bias = start_product(self, 1 << 2, 3);
    dnnl_matmul_primitive_desc_create(&self->plan, engine, l.x, l.any_w, l.bias, l.y, self->attr);
  } else if (way == 1 && is_constant) {
    const int64_t w[] = {s.n, s.k};
    l.x = dense_layout(self, &drawn->inputs[0].tensor.type);
    l.w = layout(self, x, 2, w, dnnl_ba);
    l.any_w = layout(self, x, 2, w, dnnl_format_tag_any);
    l.y = dense_layout(self, &drawn->outputs[0].type);
    l.bias = start_product(self, 1, 1);
    dnnl_inner_product_forward_primitive_desc_create(&self->plan, engine, dnnl_forward_inference,
                                                     l.x, l.any_w, l.bias, l.y, self->attr);
  }
  bind_product(self, &l);
}

static void plan_conv2d(peer *self) {
  const problem *drawn = self->drawn;
  const tenon_conv2d_attrs *attrs = (const tenon_conv2d_attrs *)&drawn->attrs;
  const tenon_type *w = &drawn->inputs[1].tensor.type;
  const bool grouped = attrs->groups > 1;
  const int64_t shape[] = {attrs->groups, w->shape[0] / attrs->groups, w->shape[3], w->shape[1],
                           w->shape[2]};
  const product_layouts l = {
      .x = image_layout(self, &drawn->inputs[0].tensor.type),
      .w = layout(self, w->dtype, 4 + grouped, shape + !grouped, grouped ? dnnl_gohwi : dnnl_ohwi),
      .any_w = layout(self, w->dtype, 4 + grouped, shape + !grouped, dnnl_format_tag_any),
      .bias = start_product(self, grouped ? 3 : 1, 1),
      .y = image_layout(self, &drawn->outputs[0].type)};
  dnnl_convolution_forward_primitive_desc_create(
      &self->plan, engine, dnnl_forward_inference, dnnl_convolution_auto, l.x, l.any_w, l.bias, l.y,
      (dnnl_dims_t){attrs->stride[0], attrs->stride[1]},
      (dnnl_dims_t){attrs->dilation[0] - 1, attrs->dilation[1] - 1},
      (dnnl_dims_t){attrs->pad[0], attrs->pad[1]}, (dnnl_dims_t){attrs->pad[2], attrs->pad[3]},
      self->attr);
  bind_product(self, &l);
}

static void plan_concat(peer *self) {
  const problem *drawn = self->drawn;
  const_dnnl_memory_desc_t inputs[MAX_ARGUMENTS];
  if (drawn->input_count > MAX_ARGUMENTS - 2 ||
      tenon_dtype_in(drawn->outputs[0].type.dtype, TENON_DTYPES_QUANTIZED))
    return;
  for (int32_t i = 0; i < drawn->input_count; i++) {
    inputs[i] = dense_layout(self, &drawn->inputs[i].tensor.type);
    add_argument(self, DNNL_ARG_MULTIPLE_SRC + i, inputs[i], inputs[i],
                 drawn->inputs[i].tensor.data);
  }
  const_dnnl_memory_desc_t y = dense_layout(self, &drawn->outputs[0].type);
  self->result = add_argument(self, DNNL_ARG_DST, y, nullptr, nullptr);
  dnnl_concat_primitive_desc_create(&self->plan, engine, y, drawn->input_count,
                                    (int)((const tenon_concat_attrs *)&drawn->attrs)->axis, inputs,
                                    self->attr);
}

static void plan_convert(peer *self) {
  const tenon_tensor *x = &self->drawn->inputs[0].tensor;
  const_dnnl_memory_desc_t from = dense_layout(self, &x->type);
  const_dnnl_memory_desc_t to = dense_layout(self, &self->drawn->outputs[0].type);
  if (from == nullptr || to == nullptr) return;
  quantize_argument(self, DNNL_ARG_SRC, &x->type, 0);
  quantize_argument(self, DNNL_ARG_DST, &self->drawn->outputs[0].type, 0);
  add_argument(self, DNNL_ARG_SRC, from, from, x->data);
  self->result = add_argument(self, DNNL_ARG_DST, to, nullptr, nullptr);
  dnnl_reorder_primitive_desc_create(&self->plan, from, engine, to, engine, self->attr);
}

// The gradient reads oneDNN's own form of the index, so that is made from ours: each index becomes
// the number of its tap.
static void fill_taps(const problem *drawn, const_dnnl_memory_desc_t taps, void *to) {
  const tenon_pool_attrs *attrs = (const tenon_pool_attrs *)&drawn->attrs;
  const tenon_tensor *index = &drawn->inputs[1].tensor;
  const int64_t *x = attrs->input;
  const int64_t *y = index->type.shape;
  dnnl_data_type_t type = dnnl_u8;
  dnnl_memory_desc_query(taps, dnnl_query_data_type, &type);
  for (int64_t i = 0; i < index->elements; i++) {
    const int64_t pixel = ((const int32_t *)index->data)[i] / x[3];
    const int64_t row =
        (pixel / x[2] % x[1] + attrs->pad[0] - i / y[3] / y[2] % y[1] * attrs->stride[0]) /
        attrs->dilation[0];
    const int64_t column =
        (pixel % x[2] + attrs->pad[1] - i / y[3] % y[2] * attrs->stride[1]) / attrs->dilation[1];
    const int32_t tap = (int32_t)(row * attrs->kernel[1] + column);
    const size_t size = dnnl_data_type_size(type);
    memcpy((char *)to + i * size, &tap, size);
  }
}

static void plan_pool(peer *self, bool is_gradient) {
  const problem *drawn = self->drawn;
  const tenon_pool_attrs *attrs = (const tenon_pool_attrs *)&drawn->attrs;
  const_dnnl_memory_desc_t from = image_layout(self, &drawn->inputs[0].tensor.type);
  const_dnnl_memory_desc_t to = image_layout(self, &drawn->outputs[0].type);
  if (from == nullptr) return;
  const dnnl_dims_t sizes[] = {{attrs->stride[0], attrs->stride[1]},
                               {attrs->kernel[0], attrs->kernel[1]},
                               {attrs->dilation[0] - 1, attrs->dilation[1] - 1},
                               {attrs->pad[0], attrs->pad[1]},
                               {attrs->pad[2], attrs->pad[3]}};
  dnnl_pooling_forward_primitive_desc_create(
      &self->plan, engine, dnnl_forward_training, dnnl_pooling_max, is_gradient ? to : from,
      is_gradient ? from : to, sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], self->attr);
  if (self->plan == nullptr) return;
  const_dnnl_memory_desc_t taps =
      dnnl_primitive_desc_query_md(self->plan, dnnl_query_workspace_md, 0);
  dnnl_memory_t workspace = add_argument(self, DNNL_ARG_WORKSPACE, taps, nullptr, nullptr);
  add_argument(self, is_gradient ? DNNL_ARG_DIFF_DST : DNNL_ARG_SRC, from, from,
               drawn->inputs[0].tensor.data);
  self->result =
      add_argument(self, is_gradient ? DNNL_ARG_DIFF_SRC : DNNL_ARG_DST, to, nullptr, nullptr);
  if (!is_gradient) return;
  fill_taps(drawn, taps, memory_data(workspace));
  dnnl_primitive_desc_t forward = self->plan;
  self->plan = nullptr;
  dnnl_pooling_backward_primitive_desc_create(&self->plan, engine, dnnl_pooling_max, to, from,
                                              sizes[0], sizes[1], sizes[2], sizes[3], sizes[4],
                                              forward, self->attr);
  dnnl_primitive_desc_destroy(forward);
}

static void plan(peer *self, int32_t way) {
  product_shape shape;
  if (is_plain_product(self->drawn, &shape)) plan_product(self, shape, way);
  if (way > 0) return;
  const char *op = self->drawn->op->name;
  if (strcmp(op, "conv2d") == 0) plan_conv2d(self);
  if (strcmp(op, "concat") == 0) plan_concat(self);
  if (strcmp(op, "convert") == 0) plan_convert(self);
  if (strncmp(op, "max_pool2d", strlen("max_pool2d")) == 0)
    plan_pool(self, strcmp(op, "max_pool2d") != 0);
}

peer *peer_create(const bench_case *source, int32_t way, int32_t threads) {
  if (engine == nullptr) {
    dnnl_engine_create(&engine, dnnl_cpu, 0);
    dnnl_stream_create(&stream, engine, dnnl_stream_default_flags);
  }
  peer *self = calloc(1, sizeof *self);
  if (self == nullptr) return nullptr;
  self->drawn = &source->trial.problem;
  self->threads = threads;
  omp_set_num_threads(threads);
  dnnl_primitive_attr_create(&self->attr);
  dnnl_primitive_attr_set_scratchpad_mode(self->attr, dnnl_scratchpad_mode_user);
  plan(self, way);
  // Its reference kernels take minutes, and are nobody's peer.
  const char *kernel = "ref";
  if (self->plan != nullptr)
    dnnl_primitive_desc_query(self->plan, dnnl_query_impl_info_str, 0, (void *)&kernel);
  if (strstr(kernel, "ref") != nullptr ||
      dnnl_primitive_create(&self->primitive, self->plan) != dnnl_success) {
    peer_destroy(self);
    return nullptr;
  }
  add_argument(self, DNNL_ARG_SCRATCHPAD,
               dnnl_primitive_desc_query_md(self->plan, dnnl_query_scratchpad_md, 0), nullptr,
               nullptr);
  return self;
}

void peer_run(peer *self, int64_t runs) {
  omp_set_num_threads(self->threads);
  for (int64_t i = 0; i < runs; i++)
    dnnl_primitive_execute(self->primitive, stream, self->argument_count, self->arguments);
  dnnl_stream_wait(stream);
}

void peer_fetch(peer *self, void *to) {
  memcpy(to, memory_data(self->result), self->drawn->outputs[0].bytes);
}

void peer_destroy(peer *self) {
  for (int32_t i = 0; i < self->argument_count; i++) dnnl_memory_destroy(self->arguments[i].memory);
  for (int32_t i = 0; i < self->layout_count; i++) dnnl_memory_desc_destroy(self->layouts[i]);
  dnnl_primitive_destroy(self->primitive);
  dnnl_primitive_desc_destroy(self->plan);
  dnnl_primitive_attr_destroy(self->attr);
  free(self);
}
