// The depth of each pixel, by sphere tracing. The vector routines and the scene are not inlined.
struct Vector {
  float x, y, z;
};

__device__ __noinline__ Vector advance(Vector from, Vector direction, float length) {
  Vector to = {from.x + length * direction.x, from.y + length * direction.y,
               from.z + length * direction.z};
  return to;
}

__device__ __noinline__ float clearance(Vector p, const float4 *spheres, int count) {
  float least = p.y + 1.0f;  // the floor
  for (int s = 0; s < count; s++) {
    float dx = p.x - spheres[s].x, dy = p.y - spheres[s].y, dz = p.z - spheres[s].z;
    least = fminf(least, sqrtf(dx * dx + dy * dy + dz * dz) - spheres[s].w);
  }
  return least;
}

extern "C" __global__ void ray_march(float *depths, const float4 *spheres, int count, int n) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  float u = (x + 0.5f) / n - 0.5f, v = (y + 0.5f) / n - 0.5f, w = rsqrtf(u * u + v * v + 1.0f);
  Vector eye = {0.0f, 0.0f, -4.0f}, direction = {u * w, v * w, w};
  float depth = 0.0f;
  for (int i = 0; i < 48 && depth < 10.0f; i++) {
    float free_path = clearance(advance(eye, direction, depth), spheres, count);
    if (free_path < 1e-3f) break;
    depth += free_path;
  }
  depths[y * n + x] = fminf(depth, 10.0f);
}
