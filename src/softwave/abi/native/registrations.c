// Keeps what programs register before `main`, so that Python starts only at their first real call.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bridge.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct fat_binary *fat_binaries;

static void lock(void) { pthread_mutex_lock(&mutex); }
static void unlock(void) { pthread_mutex_unlock(&mutex); }

__attribute__((constructor)) static void survive_forks(void) {
  pthread_atfork(lock, unlock, unlock);
}

static void *allocate(size_t size) {
  void *memory = calloc(1, size);
  if (memory) return memory;
  fputs("softwave: out of memory while registering GPU code\n", stderr);
  abort();
}

EXPORT struct fat_binary *softwave_add_fat_binary(const void *container) {
  struct fat_binary *added = allocate(sizeof *added);
  added->container = container;
  lock();
  added->next = fat_binaries;
  fat_binaries = added;
  unlock();
  return added;
}

EXPORT void softwave_remove_fat_binary(struct fat_binary *removed) {
  lock();
  struct fat_binary **link = &fat_binaries;
  while (*link && *link != removed) link = &(*link)->next;
  if (*link) {
    *link = removed->next;
    for (struct symbol *symbol; (symbol = removed->symbols); free(symbol))
      removed->symbols = symbol->next;
    free(removed);
  }
  unlock();
}

EXPORT void softwave_add_symbol(struct symbol contents) {
  struct symbol *added = allocate(sizeof *added);
  *added = contents;
  lock();
  added->next = added->owner->symbols;
  added->owner->symbols = added;
  unlock();
}

#define FOR_EACH_SYMBOL(name)                                               \
  for (struct fat_binary *each = fat_binaries; each; each = each->next)     \
    for (struct symbol *name = each->symbols; name; name = name->next)

// Several files may register one template's instance. Like the linker, take the first.
EXPORT const struct symbol *softwave_find_symbol(const void *host_address) {
  const struct symbol *found = NULL;
  lock();
  FOR_EACH_SYMBOL(symbol) {
    if (symbol->host_address == host_address || symbol->alias == host_address) found = symbol;
  }
  unlock();
  return host_address ? found : NULL;
}

// Finds a kernel's stub by what stays the same from run to run.
EXPORT const void *softwave_find_stub(const char *name, ptrdiff_t distance) {
  const void *found = NULL;
  lock();
  FOR_EACH_SYMBOL(symbol) {
    bool is_there = (intptr_t)symbol->host_address - (intptr_t)each->container == distance;
    if (is_there && !strcmp(symbol->name, name)) found = symbol->host_address;
  }
  unlock();
  return found;
}

// Returns how many there are, and lists as many as fit.
EXPORT size_t softwave_list_managed(const struct symbol **list, size_t room) {
  size_t count = 0;
  lock();
  FOR_EACH_SYMBOL(symbol) {
    if (symbol->managed_bytes && count++ < room) list[count - 1] = symbol;
  }
  unlock();
  return count;
}
