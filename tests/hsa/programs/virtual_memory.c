// Virtual memory and IPC through HSA alone, as UCX uses it. The statuses are those of ROCr's source.
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "expect.h"

#define OK(call) EXPECT((call) == HSA_STATUS_SUCCESS)
#define GIVES(status, call) EXPECT((call) == HSA_STATUS_ERROR_##status)
enum { SIZE = 2 << 20 };

static hsa_agent_t gpu;
static hsa_amd_memory_pool_t pool;

static hsa_status_t take_last_agent(hsa_agent_t agent, void *unused) {
  gpu = agent;
  return HSA_STATUS_SUCCESS;
}

static hsa_status_t take_first_pool(hsa_amd_memory_pool_t first, void *unused) {
  pool = first;
  return HSA_STATUS_INFO_BREAK;
}

static int fetch(const void *address) {
  int value;
  OK(hsa_memory_copy(&value, address, sizeof value));
  return value;
}

static hsa_amd_pointer_type_t type_of(const void *address) {
  hsa_amd_pointer_info_t info = {sizeof info};
  OK(hsa_amd_pointer_info(address, &info, NULL, NULL, NULL));
  return info.type;
}

static void map_twice(void) {
  char *start;
  int descriptor;
  hsa_amd_vmem_alloc_handle_t created, imported;
  OK(hsa_amd_vmem_address_reserve((void **)&start, 2 * SIZE, 0, 0));
  OK(hsa_amd_vmem_handle_create(pool, SIZE, MEMORY_TYPE_PINNED, 0, &created));
  OK(hsa_amd_vmem_export_shareable_handle(&descriptor, created, 0));
  OK(hsa_amd_vmem_import_shareable_handle(descriptor, &imported));
  OK(hsa_amd_vmem_map(start, SIZE, 0, created, 0));
  GIVES(INVALID_ARGUMENT, hsa_amd_vmem_map(start, SIZE, 0, imported, 0));
  hsa_amd_memory_access_desc_t access = {HSA_ACCESS_PERMISSION_RW, gpu};
  GIVES(INVALID_ALLOCATION, hsa_amd_vmem_set_access(start, 2 * SIZE, &access, 1));
  OK(hsa_amd_vmem_map(start + SIZE, SIZE, 0, imported, 0));
  OK(hsa_amd_vmem_set_access(start, 2 * SIZE, &access, 1));
  hsa_access_permission_t permission;
  OK(hsa_amd_vmem_get_access(start + SIZE, &permission, gpu));
  EXPECT(permission == HSA_ACCESS_PERMISSION_RW);
  OK(hsa_amd_memory_fill(start, 7, 1));
  EXPECT(fetch(start + SIZE) == 7);
  OK(hsa_amd_vmem_handle_release(created));
  GIVES(INVALID_ALLOCATION, hsa_amd_vmem_handle_release(created));
  GIVES(RESOURCE_FREE, hsa_amd_vmem_address_free(start, 2 * SIZE));
  OK(hsa_amd_vmem_unmap(start, 2 * SIZE));
  GIVES(INVALID_ARGUMENT, hsa_amd_vmem_address_free(start, SIZE));
  OK(hsa_amd_vmem_address_free(start, 2 * SIZE));
}

int main(void) {
  int ends[2], status;
  EXPECT(!pipe(ends));
  pid_t child = fork();
  OK(hsa_init());
  hsa_iterate_agents(take_last_agent, NULL);
  hsa_amd_agent_iterate_memory_pools(gpu, take_first_pool, NULL);
  hsa_amd_ipc_memory_t handle;
  void *memory;
  if (!child) {
    close(ends[1]);
    EXPECT(read(ends[0], &handle, sizeof handle) == sizeof handle);
    OK(hsa_amd_ipc_memory_attach(&handle, SIZE, 0, NULL, &memory));
    EXPECT(type_of(memory) == HSA_EXT_POINTER_TYPE_IPC);
    OK(hsa_amd_memory_fill(memory, fetch(memory) + 1, 1));
    OK(hsa_amd_ipc_memory_detach(memory));
    GIVES(INVALID_ARGUMENT, hsa_amd_ipc_memory_detach(memory));
    return 0;
  }
  OK(hsa_amd_memory_pool_allocate(pool, SIZE, 0, &memory));
  OK(hsa_amd_memory_fill(memory, 41, 1));
  GIVES(INVALID_ARGUMENT, hsa_amd_ipc_memory_create(memory, SIZE / 2, &handle));
  OK(hsa_amd_ipc_memory_create(memory, SIZE, &handle));
  EXPECT(write(ends[1], &handle, sizeof handle) == sizeof handle);
  map_twice();
  EXPECT(waitpid(child, &status, 0) == child && !status);
  EXPECT(fetch(memory) == 42);
}
