// Each of two ranks sums its own numbers on the GPU, and reads the other's sum through an IPC handle.
#include <hip/hip_runtime.h>
#include <mpi.h>

#include <stdio.h>

__global__ void add_up(int *sum, int first) { atomicAdd(sum, first + threadIdx.x); }

int main(int count, char **arguments) {
  int rank, *sum, *other, ours, theirs;
  MPI_Init(&count, &arguments);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  hipMalloc(&sum, sizeof *sum);
  hipMemset(sum, 0, sizeof *sum);
  add_up<<<1, 100>>>(sum, 100 * rank);
  hipMemcpy(&ours, sum, sizeof ours, hipMemcpyDeviceToHost);
  hipIpcMemHandle_t handle;
  hipIpcGetMemHandle(&handle, sum);
  MPI_Sendrecv_replace(&handle, sizeof handle, MPI_BYTE, !rank, 0, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  hipIpcOpenMemHandle((void **)&other, handle, hipIpcMemLazyEnablePeerAccess);
  hipMemcpy(&theirs, other, sizeof theirs, hipMemcpyDeviceToHost);
  hipIpcCloseMemHandle(other);
  MPI_Barrier(MPI_COMM_WORLD);
  printf("rank %d: %d of %d\n", rank, ours, ours + theirs);
  return MPI_Finalize();
}
