// y = a·b for a batch of f32 matrices, through square tiles in local memory. It knows nothing of
// Tenon: tiled_matmul.json describes it.
kernel __attribute__((reqd_work_group_size(TILE, TILE, 1))) void tiled_matmul(int m, int n, int k,
                                                                              global const float *a,
                                                                              global const float *b,
                                                                              global float *y) {
  local float a_tile[TILE][TILE];
  local float b_tile[TILE][TILE];
  const int column = get_global_id(0);
  const int row = get_global_id(1);
  const size_t item = get_global_id(2);
  const int j = get_local_id(0);
  const int i = get_local_id(1);
  float sum = 0;
  for (int first = 0; first < k; first += TILE) {
    a_tile[i][j] = row < m && first + j < k ? a[(item * m + row) * k + first + j] : 0;
    b_tile[i][j] = column < n && first + i < k ? b[(item * k + first + i) * n + column] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int p = 0; p < TILE; p++) sum += a_tile[i][p] * b_tile[p][j];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (row < m && column < n) y[(item * m + row) * n + column] = sum;
}
