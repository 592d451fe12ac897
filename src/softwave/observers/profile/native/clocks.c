// What a kernel reads from its clocks under `--clock model`. observers/clock/instrumenter.py places
// these probes, and has the workgroups run on one thread, in order.
#include "profile.h"

#include <math.h>

static struct device_time *time_of(struct group *group) {
  return ((struct tally *)*watcher_state(group))->watch->request.time;
}

// A workgroup starts when the last one that had its place on the GPU has ended.
static struct group_time *own_time(struct group *group, double **place) {
  struct tally *tally = *watcher_state(group);
  struct device_time *time = time_of(group);
  struct group_time *own = &tally->time;
  *place = &time->places[tally->group % time->place_count];
  if (own->groups_seen != tally->groups) {
    if (!tally->group) time->start = fmax(time->start, *time->latest);
    *own = (struct group_time){.groups_seen = tally->groups};
    double start = fmax(time->start + tally->group * time->group_interval, **place);
    for (uint32_t wave = 0; wave < group->waves; wave++) own->waves[wave] = start + time->wave_start;
  }
  return own;
}

EXPORT uint64_t sw_clock_run(struct group *group, uint64_t lanes, uint32_t block, uint32_t wave,
                             const struct pattern *unused) {
  double *place;
  struct group_time *own = own_time(group, &place);
  double *now = &own->waves[wave];
  if (own->waits[wave]) *now = own->last_arrivals[own->barriers_passed[wave]++ % 2];
  own->waits[wave] = false;
  *now += time_of(group)->block_cycles[block];
  if (*now > *place) *place = *now;
  return 0;
}

// A wave may reach the next barrier before another has left this one, so they alternate.
EXPORT uint64_t sw_clock_reach_barrier(struct group *group, uint64_t lanes, uint32_t site,
                                       uint32_t wave, const struct pattern *unused) {
  struct group_time *own = &((struct tally *)*watcher_state(group))->time;
  double *last = &own->last_arrivals[own->barriers_passed[wave] % 2];
  *last = fmax(*last, own->waves[wave]);
  own->waits[wave] = true;
  return 0;
}

EXPORT uint64_t sw_clock_read(struct group *group, uint64_t lanes, uint32_t real_time, uint32_t wave,
                              const struct pattern *unused) {
  struct device_time *time = time_of(group);
  double now = ((struct tally *)*watcher_state(group))->time.waves[wave];
  *time->latest = fmax(*time->latest, now);
  return real_time ? now * time->ticks_per_cycle : now;
}
