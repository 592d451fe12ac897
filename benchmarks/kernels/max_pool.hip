// Max pooling of square planes. A thread finds its plane, row and column from a flat index.
extern "C" __global__ void max_pool(float *out, const float *in, int side, int pooled, int window,
                                    int stride, int padding, int total) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < total; i += gridDim.x * blockDim.x) {
    int left = i % pooled * stride - padding, top = i / pooled % pooled * stride - padding;
    int right = min(left + window, side), bottom = min(top + window, side);
    const float *plane = in + (size_t)(i / pooled / pooled) * side * side;
    float largest = -3.4e38f;
    for (int y = max(top, 0); y < bottom; y++)
      for (int x = max(left, 0); x < right; x++) largest = fmaxf(largest, plane[y * side + x]);
    out[i] = largest;
  }
}
