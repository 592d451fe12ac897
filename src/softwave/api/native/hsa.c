// The functions of libhsa-runtime64 that call the program back, which may then call us again, and
// the one that must work without Python. They follow the generated trampolines and `statuses`.
#include <link.h>

// Where ROCm's debugger looks for loaded code objects. It finds none.
EXPORT struct r_debug _amdgpu_r_debug = {.r_version = 1};

enum { SUCCESS = 0, INVALID_ARGUMENT = 0x1001 };

typedef int (*visitor)(uint64_t handle, void *data);

// `listing` fills `list` with handles, and a zero after them.
#define VISIT_EACH(listing, visit)                                                       \
  const uint64_t *list;                                                                  \
  int status = callback ? (listing) : INVALID_ARGUMENT;                                  \
  for (; status == SUCCESS && *list; list++) status = (visit);                           \
  return status

EXPORT int hsa_iterate_agents(visitor callback, void *data) {
  VISIT_EACH(list_agents((uintptr_t)&list), callback(*list, data));
}

EXPORT int hsa_agent_iterate_caches(uint64_t agent, visitor callback, void *data) {
  VISIT_EACH(list_caches(agent, (uintptr_t)&list), callback(*list, data));
}

EXPORT int hsa_agent_iterate_isas(uint64_t agent, visitor callback, void *data) {
  VISIT_EACH(list_isas(agent, (uintptr_t)&list), callback(*list, data));
}

EXPORT int hsa_agent_iterate_regions(uint64_t agent, visitor callback, void *data) {
  VISIT_EACH(list_regions(agent, (uintptr_t)&list), callback(*list, data));
}

EXPORT int hsa_amd_agent_iterate_memory_pools(uint64_t agent, visitor callback, void *data) {
  VISIT_EACH(list_pools(agent, (uintptr_t)&list), callback(*list, data));
}

EXPORT int hsa_isa_iterate_wavefronts(uint64_t isa, visitor callback, void *data) {
  VISIT_EACH(list_wavefronts(isa, (uintptr_t)&list), callback(*list, data));
}

EXPORT int hsa_executable_iterate_symbols(uint64_t executable,
                                          int (*callback)(uint64_t, uint64_t, void *), void *data) {
  VISIT_EACH(list_symbols(executable, 0, (uintptr_t)&list), callback(executable, *list, data));
}

EXPORT int hsa_executable_iterate_agent_symbols(
    uint64_t executable, uint64_t agent, int (*callback)(uint64_t, uint64_t, uint64_t, void *),
    void *data) {
  VISIT_EACH(list_symbols(executable, agent, (uintptr_t)&list),
             callback(executable, agent, *list, data));
}

EXPORT int hsa_status_string(int code, const char **text) {
  for (size_t index = 0; text && index < sizeof statuses / sizeof *statuses; index++)
    if (statuses[index].code == code) return *text = statuses[index].text, SUCCESS;
  return INVALID_ARGUMENT;
}
