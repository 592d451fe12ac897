// The commands of launches, each with a block: pages that kernels can reach, for their arguments.
//
// Those of one page are used again. Workers return them to one list and the host takes them from
// another, so that the two share a cache line only when the host's has run out.
#include "queues.h"

#include <stdlib.h>
#include <sys/mman.h>

// A long queue needs many, and a call and a page fault for each would cost more than its launch.
enum { BATCH = 16 };

static _Alignas(LINE_BYTES) struct command *_Atomic returned;
static _Alignas(LINE_BYTES) struct command *spares;
static _Alignas(LINE_BYTES) pthread_mutex_t spares_lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;

static void lock(void) { pthread_mutex_lock(&spares_lock); }
static void unlock(void) { pthread_mutex_unlock(&spares_lock); }

__attribute__((constructor)) static void survive_forks(void) {
  pthread_atfork(lock, unlock, unlock);
}

// Returns a list of them.
static struct command *new_commands(size_t count, size_t block_bytes) {
  struct command *commands = calloc(count, sizeof *commands);
  uint8_t *pages = mmap(NULL, count * block_bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (!commands || pages == MAP_FAILED) {
    if (pages != MAP_FAILED) munmap(pages, count * block_bytes);
    free(commands);
    return NULL;
  }
  for (size_t index = 0; index < count; index++) {
    commands[index].next = index + 1 < count ? &commands[index + 1] : NULL;
    commands[index].launch_block = pages + index * block_bytes;
    commands[index].launch_block_bytes = block_bytes;
  }
  return commands;
}

static struct command *take_spare(void) {
  lock();
  struct command *command = spares ?: atomic_exchange(&returned, NULL);
  if (!command) command = new_commands(BATCH, PAGE_BYTES);
  if (command) spares = command->next;
  unlock();
  return command;
}

struct command *new_launch_command(size_t bytes, int device) {
  // A scalar load may run 64 bytes past the last argument.
  size_t block_bytes = divide_up(bytes + 64, PAGE_BYTES) * PAGE_BYTES;
  struct command *command = block_bytes == PAGE_BYTES ? take_spare() : new_commands(1, block_bytes);
  if (!command) return NULL;
  uint64_t block = (uint64_t)command->launch_block;
  bool is_mapped = block_bytes == PAGE_BYTES && page_tables[device][block >> PAGE_BITS];
  if (is_mapped || sw_map_for_device(device, block, block_bytes)) return command;
  free_launch_command(command);
  return NULL;
}

void free_launch_command(struct command *command) {
  if (command->launch_block_bytes == PAGE_BYTES) {
    command->next = returned;
    while (!atomic_compare_exchange_weak(&returned, &command->next, command)) {}
    return;
  }
  sw_set_pages((uint64_t)command->launch_block, command->launch_block_bytes, false);
  munmap(command->launch_block, command->launch_block_bytes);
  free(command);
}
