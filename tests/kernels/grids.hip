// What a thread knows about its launch.
struct Seen {
  unsigned visits, thread[3], block[3], block_size[3], lane, live_lanes;
};

// `whole` is the size of a whole workgroup, and `extent` that of the grid, in threads.
__global__ void identify(Seen *out, uint3 whole, uint3 extent) {
  const unsigned x = blockIdx.x * whole.x + threadIdx.x, y = blockIdx.y * whole.y + threadIdx.y,
                 z = blockIdx.z * whole.z + threadIdx.z;
  Seen &seen = out[(z * extent.y + y) * extent.x + x];
  seen = {seen.visits + 1,
          {threadIdx.x, threadIdx.y, threadIdx.z},
          {blockIdx.x, blockIdx.y, blockIdx.z},
          {blockDim.x, blockDim.y, blockDim.z},
          __lane_id(),
          __popcll(__ballot(1))};
}

__global__ void count_groups(unsigned *visits, unsigned *sizes) {
  if (threadIdx.x == 0) ++visits[(blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x];
  sizes[0] = gridDim.x, sizes[1] = gridDim.y, sizes[2] = gridDim.z, sizes[3] = warpSize;
}

__global__ void census(unsigned *out) {
  __shared__ unsigned present;
  present = 0;
  __syncthreads();
  atomicAdd(&present, 1);
  __syncthreads();
  out[blockIdx.y * 2 + blockIdx.x] = present;
}

struct Table {
  char tag;
  double scale;
  short entries[1000];
};

__global__ void mixed_arguments(double *out, char a, double b, short c, bool d, long e, float f,
                                Table table, unsigned char g) {
  const double scalars[] = {(double)a, b, (double)c, (double)d, (double)e, f, (double)table.tag};
  const int i = threadIdx.x;
  out[i] = i < 7 ? scalars[i] : table.entries[i * 7 % 1000] * table.scale + g;
}
