// Each rank sums its own numbers on the GPU, and MPI adds the sums.
#include <hip/hip_runtime.h>
#include <mpi.h>

#include <stdio.h>

__global__ void add_up(int *sum, int first) { atomicAdd(sum, first + threadIdx.x); }

int main(int count, char **arguments) {
  int rank, *sum, ours, total;
  MPI_Init(&count, &arguments);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  hipMalloc(&sum, sizeof *sum);
  hipMemset(sum, 0, sizeof *sum);
  add_up<<<1, 100>>>(sum, 100 * rank);
  hipMemcpy(&ours, sum, sizeof ours, hipMemcpyDeviceToHost);
  MPI_Allreduce(&ours, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  printf("rank %d: %d of %d\n", rank, ours, total);
  return MPI_Finalize();
}
