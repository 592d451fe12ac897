// Notes which stores change one element. A replay has one thread, and a process of its own.
#include "../../../backends/cpu/native/probes.h"

#include <string.h>

static const void *element;
static size_t element_bytes;
static uint64_t value, changes;
// For each site, the number of its last change from 1, and then the value that this left.
static uint64_t (*last_changes)[2];

static void pass_dispatch(struct watcher *watcher, const struct command *command) {}
static bool begin_group(struct watcher *watcher, struct group *group) { return true; }
static void end_group(struct watcher *watcher, struct group *group) {}

EXPORT struct watcher *compare_watch(const void *address, size_t bytes, uint64_t (*table)[2]) {
  static struct watcher watcher = {pass_dispatch, begin_group, end_group, pass_dispatch,
                                   .one_thread = true};
  element = address, element_bytes = bytes, last_changes = table;
  memcpy(&value, element, element_bytes);
  return &watcher;
}

EXPORT uint64_t compare_stored(struct group *group, uint64_t lanes, uint32_t site, uint32_t wave,
                               const struct pattern *unused) {
  if (!memcmp(&value, element, element_bytes)) return 0;
  memcpy(&value, element, element_bytes);
  last_changes[site][0] = ++changes;
  last_changes[site][1] = value;
  return 0;
}
