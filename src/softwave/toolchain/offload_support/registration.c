// Hands a program's device code to libomptarget. images.h is written for each link: it lists the
// code objects as `IMAGE(number, "file")`.
#include <dlfcn.h>
#include <stdlib.h>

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

__attribute__((constructor(101))) static void register_images(void) {
  // Otherwise a region that cannot run on the GPU runs on the host, without a word.
  setenv("OMP_TARGET_OFFLOAD", "MANDATORY", 0);
  // Our run path leads to the SDK, and libomptarget's does not.
  dlopen("libhsa-runtime64.so", RTLD_NOW);
  __tgt_register_lib(&binary);
  atexit(unregister_images);
}
