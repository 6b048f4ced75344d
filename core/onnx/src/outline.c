// Copies a model's file without its large tensors, so that parsing it does not hold those twice.
// This is the only code that knows protobuf's wire format, and it knows no more than where each
// field ends.
#include <string.h>

#include "model.h"

enum { VARINT = 0, FIXED_64 = 1, DELIMITED = 2, FIXED_32 = 5 };
// A span is a field of TensorProto that ONNX does not have, after an empty raw_data.
enum { LEAST_LEFT_OUT = 1024, SPAN_FIELD = 65521 };

// ModelProto.graph, GraphProto.initializer and TensorProto.raw_data.
static const uint64_t way_to_data[] = {7, 5, 9};

// The copy is never ahead of the file, so it needs no more room than that has bytes.
typedef struct copier {
  FILE *file;
  int64_t position;
  uint8_t *next;
} copier;

static bool copy_bytes(copier *job, uint64_t count, int64_t end) {
  if (count > (uint64_t)(end - job->position) || fread(job->next, 1, count, job->file) != count)
    return false;
  job->position += (int64_t)count;
  job->next += count;
  return true;
}

static bool copy_varint(copier *job, int64_t end, uint64_t *out_value) {
  *out_value = 0;
  for (int32_t shift = 0; shift < 64 && copy_bytes(job, 1, end); shift += 7) {
    *out_value |= (uint64_t)(job->next[-1] & 0x7f) << shift;
    if (job->next[-1] < 0x80) return true;
  }
  return false;
}

// Writes over a varint that has room for the value, in as many bytes.
static void rewrite_varint(uint8_t *bytes, uint64_t value) {
  for (bool goes_on = true; goes_on; bytes++, value >>= 7) {
    goes_on = *bytes >= 0x80;
    *bytes = (uint8_t)((*bytes & 0x80) | (value & 0x7f));
  }
}

static bool leave_out(copier *job, uint8_t *length, int64_t bytes) {
  const file_span span = {job->position, bytes};
  uint8_t head[] = {0x80, 0x80, 0, sizeof span};
  rewrite_varint(head, SPAN_FIELD << 3 | DELIMITED);
  rewrite_varint(length, 0);
  job->next = mempcpy(mempcpy(job->next, head, sizeof head), &span, sizeof span);
  job->position += bytes;
  return fseeko(job->file, job->position, SEEK_SET) == 0;
}

static bool copy_message(copier *job, int32_t depth, int64_t end);

static bool copy_delimited(copier *job, int32_t depth, uint64_t field, int64_t end) {
  uint8_t *length = job->next;
  uint64_t bytes = 0;
  if (!copy_varint(job, end, &bytes) || bytes > (uint64_t)(end - job->position)) return false;
  if (field != way_to_data[depth] || bytes < LEAST_LEFT_OUT) return copy_bytes(job, bytes, end);
  if (depth + 1 == TENON_COUNT(way_to_data)) return leave_out(job, length, (int64_t)bytes);
  const uint8_t *start = job->next;
  if (!copy_message(job, depth + 1, job->position + (int64_t)bytes)) return false;
  rewrite_varint(length, job->next - start);
  return true;
}

static bool copy_message(copier *job, int32_t depth, int64_t end) {
  bool is_sound = true;
  for (uint64_t key = 0, value = 0; is_sound && job->position < end;) {
    if (!copy_varint(job, end, &key)) return false;
    switch (key & 7) {
      case VARINT: is_sound = copy_varint(job, end, &value); break;
      case FIXED_64: is_sound = copy_bytes(job, 8, end); break;
      case FIXED_32: is_sound = copy_bytes(job, 4, end); break;
      case DELIMITED: is_sound = copy_delimited(job, depth, key >> 3, end); break;
      default: return false;
    }
  }
  return is_sound;
}

int64_t copy_outline(FILE *file, int64_t size, uint8_t *to) {
  copier job = {file, 0, to};
  rewind(file);
  return copy_message(&job, 0, size) ? job.next - to : -1;
}

// The data of an unknown field starts with its length.
bool find_span(const Onnx__TensorProto *proto, file_span *out_span) {
  bool is_found = false;
  for (uint32_t i = 0; proto->raw_data.len == 0 && i < proto->base.n_unknown_fields; i++) {
    const ProtobufCMessageUnknownField *field = &proto->base.unknown_fields[i];
    if (field->tag != SPAN_FIELD || field->len != 1 + sizeof *out_span) continue;
    memcpy(out_span, field->data + 1, sizeof *out_span);
    is_found = true;
  }
  return is_found;
}
