// Python and LLVM need more stack than some threads and fibres have, so such callers borrow one.
#define _GNU_SOURCE
#include <pthread.h>
#include <sys/mman.h>

#include "bridge.h"

enum { ENOUGH_BYTES = 2 << 20, STACK_BYTES = 16 << 20, GUARD_BYTES = 64 << 10 };

static pthread_key_t owned;
static _Thread_local struct {
  char *low, *high;  // of the stack that the thread was given
  char *own;
  bool is_borrowing;
} stack;

static void unmap(void *own) {
  munmap(own, STACK_BYTES);
  stack.own = NULL;
}

__attribute__((constructor)) static void make_key(void) { pthread_key_create(&owned, unmap); }

// The frame pointer links the two stacks, so that a backtrace reaches the program's call.
__attribute__((visibility("hidden"))) void call_on_stack(void *argument, void (*)(void *), char *top);
__asm__(".pushsection .text\n"
        "call_on_stack:\n"
        ".cfi_startproc\n"
        "push %rbp\n"
        ".cfi_def_cfa_offset 16\n"
        ".cfi_offset %rbp, -16\n"
        "mov %rsp, %rbp\n"
        ".cfi_def_cfa_register %rbp\n"
        "mov %rdx, %rsp\n"
        "call *%rsi\n"
        "leave\n"
        ".cfi_def_cfa %rsp, 8\n"
        "ret\n"
        ".cfi_endproc\n"
        ".popsection");

static bool has_room(void) {
  pthread_attr_t attributes;
  if (!stack.high && !pthread_getattr_np(pthread_self(), &attributes)) {
    size_t bytes;
    pthread_attr_getstack(&attributes, (void **)&stack.low, &bytes);
    pthread_attr_destroy(&attributes);
    stack.high = stack.low + bytes;
  }
  char *here = __builtin_frame_address(0);
  return !stack.high || (here < stack.high && here > stack.low + ENOUGH_BYTES);
}

static bool map_own(void) {
  char *own = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (own == MAP_FAILED) return false;
  mprotect(own, GUARD_BYTES, PROT_NONE);
  pthread_setspecific(owned, stack.own = own);
  return true;
}

void call_with_room(void (*function)(void *), void *argument) {
  if (stack.is_borrowing || has_room() || !(stack.own || map_own())) return function(argument);
  stack.is_borrowing = true;
  call_on_stack(argument, function, stack.own + STACK_BYTES);
  stack.is_borrowing = false;
}

// For Python's own threads, which do not come through the bridge.
EXPORT void softwave_call_with_room(void (*function)(void *)) { call_with_room(function, NULL); }
