// Keeps the order in which the waves of a few workgroups ran their regions, for the timing model.
#include "profile.h"

#include <stdlib.h>
#include <string.h>

// Past its limit, a path takes only code that is new to it, such as a second loop or the end.
enum { PATH_INSTRUCTIONS = 1 << 13, LATE_REPEATS = 16, LONGEST_PATH = 2 * PATH_INSTRUCTIONS };

void extend_path(struct watch *watch, struct path *path, uint32_t region) {
  uint8_t *repeats = &path->repeats[region % sizeof path->repeats];
  if (path->instructions < PATH_INSTRUCTIONS)
    *repeats = LATE_REPEATS;
  else if (*repeats < (path->instructions < LONGEST_PATH ? LATE_REPEATS : 1))
    ++*repeats;
  else
    return;
  if (path->count == path->room) {
    uint32_t room = 2 * path->room + 16, *regions = realloc(path->regions, room * sizeof region);
    if (!regions) {
      watch->failed = true;
      return;
    }
    path->regions = regions;
    path->room = room;
  }
  path->regions[path->count++] = region;
  path->instructions += larger(watch->request.code->region_lengths[region], 1);
}

// For each workgroup, its number of waves. For each wave, a length and so many regions, or the
// complement of the place of an earlier wave's length, if it went the same way.
uint64_t write_paths(const struct watch *watch, int32_t *out) {
  const struct path *distinct[MOST_PATH_GROUPS * MAX_WAVES];
  uint64_t places[MOST_PATH_GROUPS * MAX_WAVES], count = 0, size = 0;
  for (const struct group_paths *own = watch->paths; own < watch->paths + MOST_PATH_GROUPS; own++) {
    if (!own->waves) continue;
    if (out) out[size] = own->count;
    size++;
    for (const struct path *path = own->waves; path < own->waves + own->count; path++) {
      uint64_t at = 0, bytes = path->count * sizeof *path->regions;
      while (at < count && (distinct[at]->count != path->count ||
                            (bytes && memcmp(distinct[at]->regions, path->regions, bytes))))
        at++;
      if (out) out[size] = at < count ? ~places[at] : path->count;
      if (at == count) {
        distinct[count] = path;
        places[count++] = size;
        if (out && bytes) memcpy(&out[size + 1], path->regions, bytes);
        size += path->count;
      }
      size++;
    }
  }
  return size;
}

void free_paths(struct watch *watch) {
  for (struct group_paths *own = watch->paths; own < watch->paths + MOST_PATH_GROUPS; own++) {
    for (uint32_t wave = 0; own->waves && wave < own->count; wave++) free(own->waves[wave].regions);
    free(own->waves);
  }
}
