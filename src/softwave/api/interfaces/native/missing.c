// What a library does about the names that it only exports. stubs.py defines REASON, NOT_SUPPORTED
// and TABLES above this text, and uses the two macros below it.
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HANDLER __attribute__((used)) static

struct missing {
  atomic_bool is_said;
  char name[];
};

// std::__throw_runtime_error, from the C++ library that a caller of C++ functions has loaded.
__attribute__((weak, visibility("default"))) void _ZSt21__throw_runtime_errorPKc(const char *);

HANDLER intptr_t missing_plain(struct missing *call) {
  if (!atomic_exchange(&call->is_said, true))
    dprintf(STDERR_FILENO, "softwave: %s is not supported: " REASON "\n", call->name);
  return 0;
}

HANDLER int missing_status(struct missing *call) {
  missing_plain(call);
  return NOT_SUPPORTED;
}

HANDLER const char *missing_text(struct missing *call) {
  missing_plain(call);
  return "not supported: " REASON;
}

// Returning would leave the caller with an object that nobody has constructed.
HANDLER void missing_object(struct missing *call) {
  const char *text = missing_text(call);
  if (_ZSt21__throw_runtime_errorPKc) _ZSt21__throw_runtime_errorPKc(text);
  abort();
}

HANDLER void missing_destructor(struct missing *call) {}

static const char *const tables[] = {TABLES NULL};

static int find_users_of_tables(struct dl_phdr_info *object, size_t size, void *unused) {
  const ElfW(Dyn) *entry = NULL;
  for (int i = 0; i < object->dlpi_phnum; i++)
    if (object->dlpi_phdr[i].p_type == PT_DYNAMIC)
      entry = (const void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
  if (entry == _DYNAMIC) return 0;
  uintptr_t strings = 0, bytes = 0;
  for (; entry && entry->d_tag != DT_NULL; entry++) {
    if (entry->d_tag == DT_STRTAB) strings = entry->d_un.d_ptr;
    if (entry->d_tag == DT_STRSZ) bytes = entry->d_un.d_val;
  }
  if (strings < object->dlpi_addr) strings += object->dlpi_addr;  // a read-only section, as vdso's
  for (const char *const *name = tables; *name; name++)
    if (memmem((const void *)strings, bytes, *name, strlen(*name) + 1))
      dprintf(STDERR_FILENO, "softwave: %s names %s, which holds only zeros: " REASON "\n",
              *object->dlpi_name ? object->dlpi_name : "the program", *name);
  return 0;
}

// Reading data cannot fail, so the time to speak is when a binary that names some is loaded.
__attribute__((constructor)) static void warn_of_tables(void) {
  if (tables[0]) dl_iterate_phdr(find_users_of_tables, NULL);
}

__asm__(
    ".macro stub symbol, handler, name\n"
    "  .pushsection .data; 1: .byte 0; .asciz \"\\name\"; .popsection\n"  // a struct missing
    "  .pushsection .text; .globl \\symbol; .type \\symbol, @function\n"
    "  \\symbol: lea 1b(%rip), %rdi; jmp \\handler\n"
    "  .size \\symbol, . - \\symbol; .popsection\n"
    ".endm\n"
    ".macro table symbol, size\n"
    "  .pushsection .bss; .globl \\symbol; .type \\symbol, @object; .balign 16\n"
    "  \\symbol: .zero \\size\n"
    "  .size \\symbol, \\size; .popsection\n"
    ".endm\n");
