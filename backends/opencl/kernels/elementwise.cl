// y = clamp(a + b), four elements a work-item.
kernel void add_clamp(elementwise_params p, OPERAND(a), OPERAND(b), OPERAND(y)) {
  const index_t first = 4 * (index_t)get_global_id(0);
  const index_t count = p.count - first;
  const index_t period = p.period;
  if (count <= 0) return;
  float4 value = from_raw4(load4(POINTER(raw, a) + first, count, 0));
  if (period > 0) {
    global const raw *b = POINTER(raw, b);
    const index_t phase = first % period;
    value +=
        from_raw4(phase + 4 <= period ? load4(b + phase, 4, 0)
                                      : (raw4)(b[phase], b[(phase + 1) % period],
                                               b[(phase + 2) % period], b[(phase + 3) % period]));
  }
  store4(POINTER(raw, y) + first, count, to_raw4(clamp_real4(value, p.low, p.high)));
}
