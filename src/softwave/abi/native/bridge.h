// libsoftwave_bridge.so holds what all of softwave's C libraries in one process must share.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))

// Structures that entry points take by value.
typedef struct { int at[2]; } int_pair;
typedef struct { unsigned at[3]; } unsigned_triple;
typedef struct { uint64_t at[3]; } size_triple;
typedef struct { uint64_t at[4]; } size_quadruple;
typedef struct { uint64_t at[8]; } size_octuple;

// Tries to serve a call without Python: see replays.h.
struct caller;
struct entry;
typedef bool replayer(struct caller *, const struct entry *, const uint64_t *words, size_t count);

// One C function that is written in Python.
struct entry {
  uint64_t layout;  // LAYOUT, a checksum of the headers that the bridge and its libraries share
  const char *name, *module, *function;
  const char *format;  // of the arguments, for Py_BuildValue
  int version;         // the library's major version
  bool per_thread;     // a null stream means the thread's own
  uint64_t failure;    // the result where Python cannot be reached
  // Once Python has gone, the call succeeds and zeroes so much at its first argument; -1 fails.
  int result_bytes_at_end;
  replayer *replayer;  // or NULL
  void *callable;
};

EXPORT uint64_t softwave_call(struct entry *, ...);
EXPORT bool softwave_exiting(void);
EXPORT void softwave_fail_at_exit(int status);
EXPORT void softwave_abort_on_return(void);

// Calls the function here, or on a stack of our own if too little of this one is left.
void call_with_room(void (*function)(void *), void *argument);

// What a program registers before `main`. abi/registrations.py reads these.
struct symbol {
  struct symbol *next;
  struct fat_binary *owner;
  const void *host_address;
  const char *name;
  uint64_t managed_bytes;  // zero but for a __managed__ variable, whose storage is ours
  const void *alias;       // the pointer through which host code reaches that storage
};

struct fat_binary {
  struct fat_binary *next;
  const void *container;
  struct symbol *symbols;
  uint32_t loaded;  // set by Python, which must then hear of its removal
  uint32_t matters_at_exit;  // and even of that at exit
};

EXPORT struct fat_binary *softwave_add_fat_binary(const void *container);
EXPORT void softwave_remove_fat_binary(struct fat_binary *);
EXPORT void softwave_add_symbol(struct symbol);
