// NVIDIA's driver shuts down in an exit handler of its own. That would run before the handlers and
// destructors that the program had registered earlier, which may still use the GPU.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>

#include "bridge.h"
#include "python.h"

enum { PAGE_BYTES = 4096 };

static int ignore_handler(void (*handler)(void *), void *argument, void *library) { return 0; }

static uintptr_t dynamic_entry(const struct link_map *library, int tag) {
  for (const Elf64_Dyn *entry = library->l_ld; entry->d_tag != DT_NULL; entry++)
    if (entry->d_tag == tag) return entry->d_un.d_ptr;
  return 0;
}

static void redirect(const struct link_map *library, int table_tag, int size_tag) {
  const Elf64_Sym *symbols = (void *)dynamic_entry(library, DT_SYMTAB);
  const char *names = (void *)dynamic_entry(library, DT_STRTAB);
  const Elf64_Rela *table = (void *)dynamic_entry(library, table_tag);
  for (size_t index = 0; index < dynamic_entry(library, size_tag) / sizeof *table; index++) {
    if (strcmp(names + symbols[ELF64_R_SYM(table[index].r_info)].st_name, "__cxa_atexit")) continue;
    uintptr_t slot = library->l_addr + table[index].r_offset;
    if (!mprotect((void *)(slot & -PAGE_BYTES), PAGE_BYTES, PROT_READ | PROT_WRITE))
      *(void **)slot = ignore_handler;
  }
}

// Loads the library, and points its GOT entry for __cxa_atexit at a function that does nothing.
// The kernel then cleans up after it, as after _exit. A program's own Python ends before C's exit
// handlers run, so there this does nothing.
EXPORT void softwave_drop_exit_handlers(const char *name) {
  struct link_map *library;
  void *handle = python.embedded ? dlopen(name, RTLD_NOW) : NULL;
  if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, &library)) return;
  redirect(library, DT_JMPREL, DT_PLTRELSZ);
  redirect(library, DT_RELA, DT_RELASZ);
}

// The driver's compiler registers some of its destructors while it loads, too early to be dropped.
// Loaded before the program starts, it is destroyed after the program's exit handlers, which may
// launch a kernel for the first time.
__attribute__((constructor)) static void load_compiler_first(void) {
  const char *backend = getenv("SOFTWAVE_BACKEND");
  if (backend && !strcasecmp(backend, "cuda") && !dlopen("libnvidia-ptxjitcompiler.so.1", RTLD_NOW))
    dlerror();  // the first call explains a missing driver
}
