// Uses only HSA. Arguments: a code object built from kernels.hip, and the name of a case.
#include <fcntl.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <string.h>

#include "expect.h"

#define OK(call) EXPECT((call) == HSA_STATUS_SUCCESS)
enum { N = 1000, BARRIER = 1 << HSA_PACKET_HEADER_BARRIER };
enum { DISPATCH = HSA_PACKET_TYPE_KERNEL_DISPATCH };

static hsa_agent_t cpu, gpu;
static hsa_amd_memory_pool_t host_pool, device_pool;
static hsa_executable_t executable;
static hsa_queue_t *queue;
static hsa_signal_t errors;
static struct arguments { int *values, amount; } *arguments;

static hsa_status_t take_agent(hsa_agent_t agent, void *unused) {
  hsa_device_type_t type;
  OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
  *(type == HSA_DEVICE_TYPE_GPU ? &gpu : &cpu) = agent;
  return HSA_STATUS_SUCCESS;
}

static hsa_status_t take_first_pool(hsa_amd_memory_pool_t pool, void *result) {
  *(hsa_amd_memory_pool_t *)result = pool;
  return HSA_STATUS_INFO_BREAK;
}

static void on_error(hsa_status_t status, hsa_queue_t *source, void *unused) {
  EXPECT(source == queue);
  hsa_signal_store_screlease(errors, status);
}

static void *allocate(hsa_amd_memory_pool_t pool, size_t size) {
  void *memory;
  OK(hsa_amd_memory_pool_allocate(pool, size, 0, &memory));
  OK(hsa_amd_agents_allow_access(1, &gpu, NULL, memory));
  return memory;
}

static hsa_signal_t new_signal(hsa_signal_value_t value) {
  hsa_signal_t signal;
  OK(hsa_signal_create(value, 0, NULL, &signal));
  return signal;
}

static hsa_signal_value_t await(hsa_signal_t signal, hsa_signal_condition_t condition) {
  return hsa_signal_wait_scacquire(signal, condition, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED);
}

static void submit(uint16_t header, const void *packet) {
  uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
  while (index - hsa_queue_load_read_index_scacquire(queue) >= queue->size) continue;
  char *slot = (char *)queue->base_address + 64 * (index % queue->size);
  memcpy(slot + 2, (const char *)packet + 2, 62);
  __atomic_store_n((uint16_t *)slot, header, __ATOMIC_RELEASE);
  hsa_signal_store_screlease(queue->doorbell_signal, index);
}

static hsa_kernel_dispatch_packet_t adding(void) {
  hsa_kernel_dispatch_packet_t packet = {0, 1, 64, 1, 1, 0, N, 1, 1, .kernarg_address = arguments};
  hsa_executable_symbol_t symbol;
  OK(hsa_executable_get_symbol_by_name(executable, "add.kd", &gpu, &symbol));
  OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT,
                                    &packet.kernel_object));
  return packet;
}

// A copy, a barrier that waits for it, more launches than the ring holds, and a copy back.
static void dispatch(void) {
  int *host = allocate(host_pool, N * sizeof(int));
  for (int i = 0; i < N; i++) host[i] = i;
  *arguments = (struct arguments){allocate(device_pool, N * sizeof(int)), 3};
  hsa_signal_t gate = new_signal(1), copied = new_signal(1), added = new_signal(200);
  hsa_signal_t returned = new_signal(1);
  OK(hsa_amd_memory_async_copy(arguments->values, gpu, host, cpu, N * 4, 1, &gate, copied));
  OK(hsa_amd_memory_async_copy(host, cpu, arguments->values, gpu, N * 4, 1, &added, returned));
  submit(HSA_PACKET_TYPE_BARRIER_AND, &(hsa_barrier_and_packet_t){.dep_signal = {{0}, copied}});
  hsa_kernel_dispatch_packet_t packet = adding();
  packet.completion_signal = added;
  submit(DISPATCH, &packet);
  EXPECT(hsa_signal_wait_relaxed(added, HSA_SIGNAL_CONDITION_NE, 200, 20000000, 0) == 200);
  EXPECT(hsa_queue_load_read_index_relaxed(queue) == 0);
  hsa_signal_store_screlease(gate, 0);
  for (int i = 1; i < 200; i++) submit(DISPATCH | i % 2 * BARRIER, &packet);
  await(returned, HSA_SIGNAL_CONDITION_EQ);
  for (int i = 0; i < N; i++) EXPECT(host[i] == i + 600);

  hsa_barrier_or_packet_t either = {.dep_signal = {new_signal(1), gate}};
  either.completion_signal = new_signal(1);
  submit(HSA_PACKET_TYPE_BARRIER_OR, &either);
  await(either.completion_signal, HSA_SIGNAL_CONDITION_EQ);
}

static bool pass_on(hsa_signal_value_t value, void *signal) {
  hsa_signal_store_screlease(*(hsa_signal_t *)signal, value);
  return false;
}

static void signals(void) {
  hsa_signal_t signal = new_signal(12), heard = new_signal(0);
  OK(hsa_amd_signal_async_handler(signal, HSA_SIGNAL_CONDITION_LT, 0, pass_on, &heard));
  hsa_signal_and_relaxed(signal, 10);
  hsa_signal_or_screlease(signal, 1);
  hsa_signal_xor_scacq_screl(signal, 3);
  EXPECT(hsa_signal_cas_relaxed(signal, 9, 1) == 10 && hsa_signal_cas_relaxed(signal, 10, 2) == 10);
  EXPECT(hsa_signal_exchange_scacquire(signal, 1L << 40) == 2);
  hsa_signal_subtract_relaxed(signal, (1L << 40) + 7);
  EXPECT(await(heard, HSA_SIGNAL_CONDITION_NE) == -7);
  hsa_signal_t all[] = {signal, {0}, heard};
  hsa_signal_condition_t below[] = {HSA_SIGNAL_CONDITION_LT, 0, HSA_SIGNAL_CONDITION_LT};
  hsa_signal_value_t bounds[] = {0, 0, -7}, seen[3];
  EXPECT(hsa_amd_signal_wait_all(3, all, below, bounds, 1000, 0, seen) == UINT32_MAX);
  bounds[2] = 0;
  EXPECT(!hsa_amd_signal_wait_all(3, all, below, bounds, UINT64_MAX, 0, seen));
  EXPECT(seen[0] == -7 && seen[1] == 0 && seen[2] == -7);
  OK(hsa_signal_destroy(signal));
  EXPECT(hsa_signal_destroy(signal) == HSA_STATUS_ERROR_INVALID_SIGNAL);
}

static volatile hsa_signal_value_t *value_of(hsa_signal_t signal) {
  volatile hsa_signal_value_t *value;
  OK(hsa_amd_signal_value_pointer(signal, &value));
  return value;
}

// No call of the library's announces any of these changes.
static void stores(void) {
  hsa_signal_t signal = new_signal(1), heard = new_signal(0), done = new_signal(1);
  volatile hsa_signal_value_t *value = value_of(signal);
  OK(hsa_amd_signal_async_handler(signal, HSA_SIGNAL_CONDITION_LT, 0, pass_on, &heard));
  *value = -5;
  EXPECT(await(heard, HSA_SIGNAL_CONDITION_NE) == -5);

  // The doorbell rings before the packet has its header, and then a store opens the barrier.
  uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
  hsa_barrier_and_packet_t *barrier = (hsa_barrier_and_packet_t *)queue->base_address + index;
  barrier->dep_signal[0] = signal;
  barrier->completion_signal = done;
  hsa_signal_store_screlease(queue->doorbell_signal, index);
  __atomic_store_n(&barrier->header, HSA_PACKET_TYPE_BARRIER_AND, __ATOMIC_RELEASE);
  EXPECT(hsa_signal_wait_relaxed(done, HSA_SIGNAL_CONDITION_EQ, 0, 20000000, 0) == 1);
  *value = 0;
  await(done, HSA_SIGNAL_CONDITION_EQ);

  // The kernel's store to the value comes while the host waits.
  hsa_signal_t gate = new_signal(1);
  hsa_signal_store_relaxed(done, 1);
  *arguments = (struct arguments){(int *)value, 9};
  hsa_kernel_dispatch_packet_t packet = adding();
  packet.grid_size_x = packet.workgroup_size_x = 1;
  packet.completion_signal = done;
  submit(HSA_PACKET_TYPE_BARRIER_AND, &(hsa_barrier_and_packet_t){.dep_signal = {gate}});
  submit(DISPATCH, &packet);
  *value_of(gate) = 0;
  EXPECT(await(signal, HSA_SIGNAL_CONDITION_NE) == 9);
  await(done, HSA_SIGNAL_CONDITION_EQ);
}

static void memory(void) {
  int *device = allocate(device_pool, 400), host[101];
  OK(hsa_amd_memory_fill(device, 7, 100));
  OK(hsa_memory_copy(host, device, 400));
  EXPECT(host[0] == 7 && host[99] == 7);
  EXPECT(hsa_memory_copy(host, device, 404) == HSA_STATUS_ERROR_INVALID_ARGUMENT);
  hsa_amd_pointer_info_t info = {sizeof info};
  OK(hsa_amd_pointer_info(device + 5, &info, NULL, NULL, NULL));
  EXPECT(info.type == HSA_EXT_POINTER_TYPE_HSA && info.agentBaseAddress == device);
  EXPECT(info.sizeInBytes == 400 && info.agentOwner.handle == gpu.handle);
  void *locked;
  OK(hsa_amd_memory_lock(host, sizeof host, NULL, 0, &locked));
  OK(hsa_amd_pointer_info(host + 5, &info, NULL, NULL, NULL));
  EXPECT(info.type == HSA_EXT_POINTER_TYPE_LOCKED && info.hostBaseAddress == host);
  OK(hsa_amd_memory_unlock(host));
  OK(hsa_amd_pointer_info(host, &info, NULL, NULL, NULL));
  EXPECT(info.type == HSA_EXT_POINTER_TYPE_UNKNOWN);
  OK(hsa_amd_memory_pool_free(device));
  EXPECT(hsa_amd_memory_pool_free(device) != HSA_STATUS_SUCCESS);
}

static void questions(void) {
  char name[64];
  uint32_t lanes;
  hsa_isa_t isa;
  hsa_executable_symbol_t symbol;
  OK(hsa_agent_get_info(gpu, HSA_AGENT_INFO_WAVEFRONT_SIZE, &lanes));
  OK(hsa_agent_get_info(gpu, HSA_AGENT_INFO_ISA, &isa));
  OK(hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME, name));
  EXPECT(lanes == 32 && !strcmp(name, "amdgcn-amd-amdhsa--gfx1151"));
  EXPECT(hsa_agent_get_info((hsa_agent_t){1}, 0, name) == HSA_STATUS_ERROR_INVALID_AGENT);
  EXPECT(hsa_agent_get_info(gpu, 999, name) == HSA_STATUS_ERROR_INVALID_ARGUMENT);
  EXPECT(hsa_executable_freeze(executable, NULL) == HSA_STATUS_ERROR_FROZEN_EXECUTABLE);
  EXPECT(hsa_executable_get_symbol_by_name(executable, "absent", &gpu, &symbol) ==
         HSA_STATUS_ERROR_INVALID_SYMBOL_NAME);
  EXPECT(hsa_amd_portable_close_dmabuf(-1) == HSA_STATUS_ERROR);
}

static void expect_error(uint16_t header, hsa_kernel_dispatch_packet_t packet, int status) {
  OK(hsa_queue_destroy(queue));
  OK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_SINGLE, on_error, NULL, 0, 0, &queue));
  hsa_signal_store_relaxed(errors, 0);
  submit(header, &packet);
  EXPECT(await(errors, HSA_SIGNAL_CONDITION_NE) == status);
}

#define SPOILT(change, status)                      \
  {                                                 \
    hsa_kernel_dispatch_packet_t packet = adding(); \
    packet.change;                                  \
    expect_error(DISPATCH, packet, status);         \
  }

static void malformed(void) {
  expect_error(99, adding(), HSA_STATUS_ERROR_INVALID_PACKET_FORMAT);
  expect_error(HSA_PACKET_TYPE_AGENT_DISPATCH, adding(), HSA_STATUS_ERROR_INVALID_PACKET_FORMAT);
  expect_error(HSA_PACKET_TYPE_BARRIER_AND, adding(), HSA_STATUS_ERROR_INVALID_SIGNAL);
  SPOILT(setup = 0, HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS);
  SPOILT(workgroup_size_x = 0, HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS);
  SPOILT(workgroup_size_x = 2048, HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS);
  SPOILT(group_segment_size = 1 << 20, HSA_STATUS_ERROR_INVALID_ALLOCATION);
  SPOILT(kernel_object = 64, HSA_STATUS_ERROR_INVALID_CODE_OBJECT);
  SPOILT(kernarg_address = NULL, HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION);
  SPOILT(completion_signal.handle = 8, HSA_STATUS_ERROR_INVALID_SIGNAL);
  *arguments = (struct arguments){NULL, 1};
  expect_error(DISPATCH, adding(), HSA_STATUS_ERROR_MEMORY_FAULT);
}

static void unheard(void) {
  OK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_SINGLE, NULL, NULL, 0, 0, &queue));
  hsa_kernel_dispatch_packet_t packet = adding();
  submit(99, &packet);
  await(new_signal(1), HSA_SIGNAL_CONDITION_EQ);
}

int main(int count, char **words) {
  EXPECT(hsa_iterate_agents(take_agent, NULL) == HSA_STATUS_ERROR_NOT_INITIALIZED);
  OK(hsa_init());
  OK(hsa_iterate_agents(take_agent, NULL));
  EXPECT(hsa_amd_agent_iterate_memory_pools(cpu, take_first_pool, &host_pool) ==
         HSA_STATUS_INFO_BREAK);
  hsa_amd_agent_iterate_memory_pools(gpu, take_first_pool, &device_pool);
  hsa_code_object_reader_t reader;
  OK(hsa_code_object_reader_create_from_file(open(words[1], O_RDONLY), &reader));
  OK(hsa_executable_create_alt(HSA_PROFILE_BASE, 0, NULL, &executable));
  OK(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, NULL));
  OK(hsa_executable_freeze(executable, NULL));
  OK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, on_error, NULL, 0, 0, &queue));
  errors = new_signal(0);
  arguments = allocate(host_pool, sizeof *arguments);

#define CASE(name) \
  if (!strcmp(words[2], #name)) name(), puts(#name)
  CASE(dispatch);
  CASE(signals);
  CASE(stores);
  CASE(memory);
  CASE(questions);
  CASE(malformed);
  CASE(unheard);

  OK(hsa_executable_destroy(executable));
  OK(hsa_shut_down());
  EXPECT(hsa_shut_down() == HSA_STATUS_ERROR_NOT_INITIALIZED);
}
