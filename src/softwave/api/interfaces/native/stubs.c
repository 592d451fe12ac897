// What a library does about the names that it only exports. stubs.py defines REASON and
// NOT_SUPPORTED above this text, and uses the assembler's macros below it.
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HANDLER __attribute__((used)) static
#define HIDDEN __attribute__((visibility("hidden")))

// The stubs lie one after another, each aligned. One with no name ends the list.
struct stub {
  void *in_amd_library;  // takes the call, if it is not null
  atomic_bool is_said;
  char names[];  // the symbol, and then its name in C++ or an empty string
};

// Exported data. A null address ends the list.
struct table {
  void *address;
  const char *name;
  size_t bytes;
};

HIDDEN extern struct stub stubs;
HIDDEN extern const struct table tables[];

// std::__throw_runtime_error, from the C++ library that a caller of C++ functions has loaded.
__attribute__((weak, visibility("default"))) void _ZSt21__throw_runtime_errorPKc(const char *);

static char *cxx_name(struct stub *stub) { return strchr(stub->names, 0) + 1; }

HANDLER intptr_t missing_plain(struct stub *stub) {
  if (!atomic_exchange(&stub->is_said, true))
    dprintf(STDERR_FILENO, "softwave: %s is not supported: " REASON "\n",
            *cxx_name(stub) ? cxx_name(stub) : stub->names);
  return 0;
}

HANDLER int missing_status(struct stub *stub) {
  missing_plain(stub);
  return NOT_SUPPORTED;
}

HANDLER const char *missing_text(struct stub *stub) {
  missing_plain(stub);
  return "not supported: " REASON;
}

// Returning would leave the caller with an object that nobody has constructed.
HANDLER void missing_object(struct stub *stub) {
  const char *text = missing_text(stub);
  if (_ZSt21__throw_runtime_errorPKc) _ZSt21__throw_runtime_errorPKc(text);
  abort();
}

HANDLER void missing_destructor(struct stub *stub) {}

// Both kinds of stub are for x86-64, where a function's first argument is in rdi, and r11 is free.
__asm__(
    ".pushsection .data.stubs, \"aw\"; .balign 8; stubs:; .popsection\n"
    ".pushsection .data.tables, \"aw\"; .balign 8; tables:; .popsection\n"

    ".macro begin_stub symbol, in_cxx\n"
    "  .pushsection .data.stubs\n"
    "  1: .quad 0; .byte 0; .asciz \"\\symbol\", \"\\in_cxx\"; .balign 8; .popsection\n"
    "  .pushsection .text; .globl \\symbol; .type \\symbol, @function\n"
    "  \\symbol: mov 1b(%rip), %r11; test %r11, %r11; jz 2f; jmp *%r11; 2:\n"
    ".endm\n"

    ".macro missing symbol, handler, in_cxx\n"
    "  begin_stub \\symbol, \"\\in_cxx\"\n"
    "  lea 1b(%rip), %rdi; jmp \\handler; .size \\symbol, . - \\symbol; .popsection\n"
    ".endm\n"

    ".macro served symbol, function\n"
    "  begin_stub \\symbol\n"
    "  jmp \\function; .size \\symbol, . - \\symbol; .popsection\n"
    ".endm\n"

    ".macro table symbol, bytes\n"
    "  .pushsection .rodata; 1: .asciz \"\\symbol\"; .popsection\n"
    "  .pushsection .data.tables; .quad \\symbol, 1b, \\bytes; .popsection\n"
    "  .pushsection .bss; .globl \\symbol; .type \\symbol, @object; .balign 16\n"
    "  \\symbol: .zero \\bytes; .size \\symbol, \\bytes; .popsection\n"
    ".endm\n"

    ".macro end_lists\n"
    "  .pushsection .data.stubs; .zero 16; .popsection\n"
    "  .pushsection .data.tables; .zero 24; .popsection\n"
    ".endm\n");
