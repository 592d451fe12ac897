// Tells an observed run which list item of which directive each allocation and copy is for.
// OMPT gives an operation's host address but no name, and a directive's call gives the names of
// its address ranges. The linker sends those calls here, by the --wrap flags of offload.py.
#include <dlfcn.h>
#include <omp-tools.h>
#include <stdint.h>
#include <stdlib.h>

#define WRAPPER __attribute__((visibility("hidden")))
#define SHARED __attribute__((weak))  // among the program and its libraries

struct location {
  int32_t unused[4];
  const char *text;
};

// The start of LLVM's KernelArgsTy.
struct items {
  uint32_t version, count;
  char **bases, **starts;
  int64_t *sizes, *types;
  const char **names;  // null without debug information
};

// What a `declare mapper` adds to a directive's items.
struct component {
  const char *start, *name;
  int64_t size;
};

SHARED __thread struct directive {
  const struct location *location;
  const struct items *items;
  struct component *components;
  size_t component_count;
} softwave_directive;

static void end_directive(void) {
  free(softwave_directive.components);
  softwave_directive = (struct directive){softwave_directive.location};
}

WRAPPER void __wrap___tgt_push_mapper_component(void *mapper, void *base, char *start, int64_t size,
                                                int64_t type, const char *name) {
  extern __typeof__(__wrap___tgt_push_mapper_component) __real___tgt_push_mapper_component;
  __real___tgt_push_mapper_component(mapper, base, start, size, type, name);
  struct directive *now = &softwave_directive;
  if (!now->items || !name) return;
  if (!(now->component_count & (now->component_count - 1))) {  // full at each power of two
    void *more = realloc(now->components, (2 * now->component_count + 1) * sizeof *now->components);
    if (!more) return;
    now->components = more;
  }
  now->components[now->component_count++] = (struct component){start, name, size};
}

WRAPPER int __wrap___tgt_target_kernel(struct location *location, int64_t device, int32_t teams,
                                       int32_t threads, void *region, struct items *items) {
  extern __typeof__(__wrap___tgt_target_kernel) __real___tgt_target_kernel;
  struct items given = *items;  // libomptarget changes the count
  softwave_directive = (struct directive){location, &given};
  int status = __real___tgt_target_kernel(location, device, teams, threads, region, items);
  end_directive();
  return status;
}

// The forms with `nowait` have four more parameters, which libomptarget ignores.
#define DATA_DIRECTIVE(name)                                                                       \
  WRAPPER void __wrap_##name(struct location *location, int64_t device, int32_t count,             \
                             char **bases, char **starts, int64_t *sizes, int64_t *types,          \
                             const char **names, void **mappers) {                                 \
    extern void __real_##name(void *, int64_t, int32_t, void *, void *, void *, void *, void *,    \
                              void *, int32_t, void *, int32_t, void *);                           \
    struct items items = {0, count, bases, starts, sizes, types, names};                           \
    softwave_directive = (struct directive){location, &items};                                     \
    __real_##name(location, device, count, bases, starts, sizes, types, names, mappers, 0, 0, 0, 0); \
    end_directive();                                                                               \
  }
DATA_DIRECTIVE(__tgt_target_data_begin_mapper)
DATA_DIRECTIVE(__tgt_target_data_begin_nowait_mapper)
DATA_DIRECTIVE(__tgt_target_data_end_mapper)
DATA_DIRECTIVE(__tgt_target_data_end_nowait_mapper)
DATA_DIRECTIVE(__tgt_target_data_update_mapper)
DATA_DIRECTIVE(__tgt_target_data_update_nowait_mapper)

// The last that fits, as members follow the entry of their structure.
static const char *name_of(const char *address, size_t bytes) {
  enum { BY_VALUE = 0x100 };
  const struct items *items = softwave_directive.items;
  for (int index = items && items->names ? items->count : 0; index--;) {
    uintptr_t offset = address - items->starts[index], size = items->sizes[index];
    if (!(items->types[index] & BY_VALUE) && offset < size && offset + bytes <= size)
      return items->names[index];
  }
  for (size_t index = softwave_directive.component_count; index--;) {
    const struct component *each = &softwave_directive.components[index];
    uintptr_t offset = address - each->start, size = each->size;
    if (offset < size && offset + bytes <= size) return each->name;
  }
  return NULL;
}

static int (*note_mapping)(const char *item, const char *location);

static void on_operation(ompt_scope_endpoint_t endpoint, ompt_data_t *task, ompt_data_t *target,
                         ompt_id_t *number, ompt_target_data_op_t kind, void *from, int from_device,
                         void *to, int to_device, size_t bytes, const void *caller) {
  if (kind == ompt_target_data_delete) return;
  const char *name = name_of(kind == ompt_target_data_transfer_from_device ? to : from,
                             kind == ompt_target_data_alloc ? 0 : bytes);  // it may be padded
  if (name)
    note_mapping(endpoint == ompt_scope_begin ? name : NULL, softwave_directive.location->text);
}

static int start_tool(ompt_function_lookup_t find, int host_device, ompt_data_t *data) {
  ompt_set_callback_t set_callback = (ompt_set_callback_t)find("ompt_set_callback");
  set_callback(ompt_callback_target_data_op_emi, (ompt_callback_t)on_operation);
  return 1;
}

static void end_tool(ompt_data_t *data) {}

// A process has one tool, and the user's own comes first.
SHARED ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime) {
  static ompt_start_tool_result_t tool = {start_tool, end_tool};
  __typeof__(ompt_start_tool) *next = dlsym(RTLD_NEXT, "ompt_start_tool");
  ompt_start_tool_result_t *theirs = next ? next(version, runtime) : NULL;
  if (theirs || getenv("OMP_TOOL_LIBRARIES")) return theirs;
  if (!getenv("SOFTWAVE_OBSERVER") && !getenv("SOFTWAVE_TRACE")) return NULL;
  void *hsa = dlopen("libhsa-runtime64.so", RTLD_NOW);
  return hsa && (note_mapping = dlsym(hsa, "softwave_note_mapping")) ? &tool : NULL;
}
