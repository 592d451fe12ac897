// Hands a program's device code to libomptarget. images.h is written for each link: it lists the
// code objects as `IMAGE(number, "file")`.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mappings.h"

#define HIDDEN __attribute__((visibility("hidden")))

extern HIDDEN char __start_omp_offloading_entries[], __stop_omp_offloading_entries[];
#define ENTRIES __start_omp_offloading_entries, __stop_omp_offloading_entries
// The linker defines those two only if the section exists.
__asm__(".pushsection omp_offloading_entries,\"awR\"\n.popsection");

#define IMAGE(number, file)                                                                \
  __asm__(".pushsection .rodata\n.balign 16\nsoftwave_image_" #number ":\n.incbin \"" file \
          "\"\nsoftwave_image_end_" #number ":\n.popsection");                             \
  extern HIDDEN char softwave_image_##number[], softwave_image_end_##number[];
#include "images.h"
#undef IMAGE

static struct image {
  char *start, *end, *entries, *entries_end;
} images[] = {
#define IMAGE(number, file) {softwave_image_##number, softwave_image_end_##number, ENTRIES},
#include "images.h"
};

static struct binary {
  int image_count;
  struct image *images;
  char *entries, *entries_end;
} binary = {sizeof images / sizeof *images, images, ENTRIES};

void __tgt_register_lib(struct binary *);
void __tgt_unregister_lib(struct binary *);

static void unregister_images(void) { __tgt_unregister_lib(&binary); }

static int requires_shared_memory(void) {
  enum { IS_REQUIREMENT = 0x10, UNIFIED_SHARED_MEMORY = 0x8 };
  const struct { char *address, *name; size_t size; int32_t flags, data; } *entry;
  for (entry = (void *)binary.entries; (char *)entry < binary.entries_end; entry++)
    if (entry->flags & IS_REQUIREMENT && entry->data & UNIFIED_SHARED_MEMORY) return 1;
  return 0;
}

static int has_xnack(void) {
  const char *setting = getenv("HSA_XNACK"), *gpu = getenv("SOFTWAVE_GPU");
  return (setting && !strcmp(setting, "1")) || (gpu && strstr(gpu, "xnack+"));
}

__attribute__((constructor(101))) static void register_images(void) {
  // Otherwise a region that cannot run on the GPU runs on the host, without a word.
  setenv("OMP_TARGET_OFFLOAD", "MANDATORY", 0);
  if (requires_shared_memory() && !has_xnack())
    fputs("softwave: warning: this program requires unified_shared_memory, so its regions will "
          "fault on host memory: set HSA_XNACK=1, as on a card\n", stderr);
  // libomptarget asks for these by name, and only our run path leads to them.
  dlopen("libhsa-runtime64.so", RTLD_NOW);
  dlopen("libomp.so", RTLD_NOW);
  __tgt_register_lib(&binary);
  atexit(unregister_images);
  if (!omp_get_num_devices() && !strcasecmp(getenv("OMP_TARGET_OFFLOAD"), "MANDATORY"))
    fputs("softwave: warning: no visible GPU runs this program's regions, which were built for " TARGETS
          ": choose that with --gpu, or build again\n", stderr);
}
