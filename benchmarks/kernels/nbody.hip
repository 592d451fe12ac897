// Softened gravity between all pairs, 256 bodies at a time from LDS. A body's w is its mass.
extern "C" __global__ void nbody(float *acceleration, const float4 *bodies, int n) {
  __shared__ float4 tile[256];
  int t = threadIdx.x, i = blockIdx.x * 256 + t;
  float x = bodies[i].x, y = bodies[i].y, z = bodies[i].z;
  float ax = 0.0f, ay = 0.0f, az = 0.0f;
  for (int start = 0; start < n; start += 256) {
    tile[t] = bodies[start + t];
    __syncthreads();
#pragma unroll 8
    for (int j = 0; j < 256; j++) {
      float dx = tile[j].x - x, dy = tile[j].y - y, dz = tile[j].z - z;
      float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
      float pull = tile[j].w * inverse * inverse * inverse;
      ax += dx * pull;
      ay += dy * pull;
      az += dz * pull;
    }
    __syncthreads();
  }
  acceleration[i] = ax;
  acceleration[n + i] = ay;
  acceleration[2 * n + i] = az;
}
