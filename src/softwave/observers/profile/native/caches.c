// The cache model: a trace-driven simulation of sectored, set-associative LRU caches.
//
// Workgroups are seated on the CUs up to their occupancy, and their waves are replayed round-robin,
// each until it would wait. That order depends on no thread's timing. A set keeps its ways most
// recent first. A dirty sector counts as written back when it becomes dirty, so evictions cost
// nothing. What was not traced is extrapolated from the later half of the replay.
#include "profile.h"

#include <stdlib.h>
#include <string.h>

// A cached line: a tag, then a bit for each of its valid sectors and for each dirty one. The tag
// holds the dispatch's epoch, so that older lines never match and nothing has to be cleared.
enum { DIRTY_SHIFT = 8, TAG_SHIFT = 16, EPOCH_SHIFT = 54, EPOCHS = 1 << (64 - EPOCH_SHIFT) };
// Allocations are laid out in the order of first use, since their real addresses vary between runs.
enum { PLACEMENT_BYTES = 2 << 20, ADDRESS_BITS = 44 };
enum { REQUESTS_PER_PEAK = 1024, LINES_PER_REPLAYED = 8 };

struct wave {
  const struct event *next, *end;
};

// Where one workgroup at a time is resident.
struct slot {
  uint32_t die, multiprocessor, running;
  struct wave *waves;
};

struct sample {
  uint64_t lines;
  struct traffic traffic[PLACES];
};

struct replay {
  struct watch *watch;
  struct chip *chip;
  struct result *result;
  uint64_t *placements, free_address, wave_scratch_bytes;
  const struct allocation *recent;
  uint32_t burst[MOST_CHANNELS], burst_requests;
  // Of the access in progress.
  struct traffic *traffic;
  uint32_t instances[BY_DEVICE + 1];
};

INLINE uint32_t sectors_of(uint32_t bytes) { return (1u << bytes / SECTOR_BYTES) - 1; }

INLINE uint32_t bytes_in(uint32_t sectors) {
  const uint64_t counts = 0x4332322132212110;
  return SECTOR_BYTES * ((counts >> 4 * (sectors & 15) & 15) + (counts >> 4 * (sectors >> 4) & 15));
}

// Makes the line the most recent of its set. One that was absent has no valid sector.
INLINE uint64_t *look_up(struct replay *replay, const struct cache *cache, uint64_t address) {
  uint64_t line = address >> __builtin_ctz(cache->line_bytes);
  uint32_t bits = 31 - __builtin_clz(cache->sets), folded = line ^ line >> bits ^ line >> 2 * bits;
  uint32_t set = cache->sets == 1u << bits ? folded & (cache->sets - 1) : folded % cache->sets;
  uint64_t *ways =
      &cache->lines[((uint64_t)replay->instances[cache->sharing] * cache->sets + set) * cache->ways];
  uint64_t tag = replay->chip->epoch << (EPOCH_SHIFT - TAG_SHIFT) | line, moved = tag << TAG_SHIFT;
  for (uint32_t way = 0, count = cache->ways; way < count; way++) {
    uint64_t held = ways[way];
    ways[way] = moved;
    moved = held;
    if (held >> TAG_SHIFT == tag) ways[0] = held;
    if (held >> TAG_SHIFT == tag || held >> EPOCH_SHIFT != replay->chip->epoch) break;
  }
  return ways;
}

static void end_burst(struct replay *replay) {
  uint32_t peak = 0;
  for (uint32_t channel = 0; channel < replay->chip->channels * replay->chip->dies; channel++) {
    peak = larger(peak, replay->burst[channel]);
    replay->result->channels[channel] += replay->burst[channel];
    replay->burst[channel] = 0;
  }
  replay->result->channel_peaks += peak;
  replay->burst_requests = 0;
}

static void count_channel(struct replay *replay, uint64_t address) {
  const struct chip *chip = replay->chip;
  uint32_t channel = (uint32_t)(address >> __builtin_ctz(chip->channel_bytes)) % chip->channels;
  replay->burst[replay->instances[BY_DIE] * chip->channels + channel]++;
  if (++replay->burst_requests == REQUESTS_PER_PEAK * chip->dies) end_burst(replay);
}

static void request(struct replay *, uint32_t place, uint64_t address, uint32_t sectors, bool writes);

INLINE void request_line(struct replay *replay, uint32_t place, uint64_t address, uint32_t sectors,
                         bool writes) {
  const struct chip *chip = replay->chip;
  const struct cache *cache = &chip->caches[place];
  struct traffic *traffic = &replay->traffic[place];
  uint32_t next = place == SCALAR_CACHE ? 0 : place + 1 == chip->levels ? MEMORY : place + 1;
  while (place == SCALAR_CACHE && !chip->caches[next].keeps_writes) next++;
  if (cache->keeps_writes && !chip->caches[place - 1].keeps_writes) {
    count_channel(replay, address);
    uint64_t *page = look_up(replay, &chip->caches[TLB], address);
    replay->traffic[TLB].misses += !(*page & 1);
    *page |= 1;
  }

  uint64_t *line = look_up(replay, cache, address);
  uint32_t valid = *line & 0xFF, dirty = *line >> DIRTY_SHIFT & 0xFF, missing = 0;
  traffic->misses += !valid;
  if (writes) {
    // A sector is written back once each time that it becomes dirty, so it is counted then.
    traffic->hits += valid != 0;
    missing = sectors & ~dirty;
    *line |= sectors | sectors << DIRTY_SHIFT;
  } else if (sectors & ~valid) {
    for (uint32_t fill = sectors_of(cache->fill_bytes); fill <= sectors_of(cache->line_bytes);
         fill <<= cache->fill_bytes / SECTOR_BYTES)
      if (fill & sectors & ~valid) missing |= fill & ~valid;
    *line |= missing;
  } else {
    traffic->hits++;
  }
  if (missing) request(replay, next, address, missing, writes);
}

// `sectors` count from `address`, which is a multiple of 64.
static void request(struct replay *replay, uint32_t place, uint64_t address, uint32_t sectors,
                    bool writes) {
  struct traffic *traffic = &replay->traffic[place];
  *(writes ? &traffic->write_bytes : &traffic->read_bytes) += bytes_in(sectors);
  if (place == MEMORY) return;
  uint32_t line_bytes = replay->chip->caches[place].line_bytes;
  uint32_t piece = writes ? smaller(line_bytes, replay->chip->write_bytes) : line_bytes;
  sectors <<= (address & (piece - 1)) / SECTOR_BYTES;
  for (address &= -(uint64_t)piece; sectors; address += piece, sectors >>= piece / SECTOR_BYTES) {
    uint32_t offset = address & (line_bytes - 1);
    uint32_t own = (sectors & sectors_of(piece)) << offset / SECTOR_BYTES;
    if (own) request_line(replay, place, address - offset, own, writes);
  }
}

static uint64_t placed(struct replay *replay, uint64_t address) {
  const struct allocation *range = replay->recent;
  if (!range || address < range->start || address >= range->end)
    range = replay->recent = allocation_at(replay->watch, address);
  if (!range) return (address | 1ull << (ADDRESS_BITS - 1)) & ((1ull << ADDRESS_BITS) - 1);
  uint64_t *start = &replay->placements[range - replay->watch->allocations];
  if (!*start) {
    *start = replay->free_address;
    replay->free_address += divide_up(range->end - range->start, PLACEMENT_BYTES) * PLACEMENT_BYTES;
    replay->result->footprint += range->end - range->start;
  }
  return *start + (address - range->start);
}

static void play(struct replay *replay, struct event event, uint64_t scratch) {
  const struct chip *chip = replay->chip;
  const struct site *site = &replay->watch->request.code->sites[event.site];
  uint64_t address = (uint64_t)event.line_by_64 * 64;
  address = event.is_scratch ? scratch + address : placed(replay, address);
  uint32_t place = site->use == SCALAR_LOAD ? SCALAR_CACHE : 0;
  if (site->use != SCALAR_LOAD && (site->use != LOAD || site->coherent))
    for (; !chip->caches[place].keeps_writes; place++) {
      struct traffic *traffic = &replay->traffic[place];
      *(site->use == LOAD ? &traffic->read_bytes : &traffic->write_bytes) += bytes_in(event.sectors);
    }
  if (site->use != STORE) request(replay, place, address, event.sectors, false);
  if (site->use == STORE || site->use == ATOMIC) {
    struct traffic before = replay->traffic[place];
    request(replay, place, address, event.sectors, true);
    if (site->use == ATOMIC) replay->traffic[place] = before;  // it was one request
  }
}

static void seat_wave(struct replay *replay, const struct slot *slot, uint32_t wave) {
  const struct chip *chip = replay->chip;
  uint32_t cus = replay->watch->request.cus_per_multiprocessor;
  uint32_t cu = slot->die * (chip->compute_units / chip->dies) + slot->multiprocessor * cus +
                (wave & (cus - 1));
  replay->instances[BY_CU] = cu;
  replay->instances[BY_WGP] = cu / 2;
  replay->instances[BY_ARRAY] = cu / 2 % chip->arrays;
  replay->instances[BY_DIE] = slot->die;
}

// Workgroups go to the dies in turn, and there to the first free slot.
static void refill(const struct replay *replay, struct slot *slot, uint64_t *next_of_die) {
  const struct watch *watch = replay->watch;
  for (; !slot->running && *next_of_die < watch->window; *next_of_die += replay->chip->dies) {
    const struct trace *trace = watch->traces[*next_of_die];
    for (uint32_t wave = 0, start = 0; wave < trace->waves; start = trace->ends[wave++]) {
      slot->waves[wave] = (struct wave){&trace->events[start], &trace->events[trace->ends[wave]]};
      slot->running |= (uint32_t)(start < trace->ends[wave]) << wave;
    }
  }
}

// `samples` has the earlier half of the replay for each site, then the later half.
static void take_turns(struct replay *replay, struct slot *slots, uint32_t slot_count,
                       uint32_t group_waves, struct sample *samples) {
  uint32_t sites = replay->watch->request.code->site_count;
  uint64_t next[MOST_CHANNELS], played = 0, total = replay->result->traced_lines;
  for (uint32_t die = 0; die < replay->chip->dies; die++) next[die] = die;
  while (played < total)
    for (uint32_t index = 0; index < slot_count; index++) {
      struct slot *slot = &slots[index];
      refill(replay, slot, &next[slot->die]);
      EACH_BIT(number, slot->running) {
        struct wave *wave = &slot->waves[number];
        uint64_t scratch = ((uint64_t)index * group_waves + number) * replay->wave_scratch_bytes;
        seat_wave(replay, slot, number);
        for (bool is_last = false; !is_last && wave->next < wave->end; wave->next++) {
          struct sample *sample = &samples[wave->next->site + sites * (played++ >= total / 2)];
          sample->lines++;
          replay->traffic = sample->traffic;
          play(replay, *wave->next, scratch);
          is_last = wave->next->is_last;
        }
        if (wave->next == wave->end) slot->running &= ~(1u << number);
      }
    }
  end_burst(replay);
}

// What was not traced is taken to go like the later half, when the caches were warm.
static void extrapolate(const struct chip *chip, const struct site *site,
                        const struct site_counts *counts, const struct sample *early,
                        const struct sample *late, bool settled, struct traffic *traffic) {
  enum { WORDS = PLACES * sizeof *traffic / sizeof(uint64_t) };
  uint64_t traced = early->lines + late->lines;
  if (!traced) {  // so nothing suggests that it would hit
    for (uint32_t place = 0; place <= MEMORY; place++) {
      if (place >= chip->levels && place != MEMORY) continue;
      uint64_t bytes = counts->sectors * SECTOR_BYTES;
      traffic[place] = (struct traffic){.misses = place == MEMORY ? 0 : counts->lines,
                                        .read_bytes = site->use == STORE ? 0 : bytes,
                                        .write_bytes = site->use == STORE ? bytes : 0};
    }
    return;
  }
  bool warm = settled && late->lines >= traced / 4 && late->lines;
  double scale = (double)(counts->lines - traced) / (warm ? late->lines : traced);
  const uint64_t *first = (const uint64_t *)early->traffic, *second = (const uint64_t *)late->traffic;
  for (uint32_t word = 0; word < WORDS; word++) {
    uint64_t both = first[word] + second[word];
    ((uint64_t *)traffic)[word] = both + (uint64_t)(scale * (warm ? second[word] : both) + 0.5);
  }
}

static void shorten(struct trace *trace, uint32_t limit) {
  for (uint32_t wave = 0, from = 0, to = 0; wave < trace->waves; trace->ends[wave++] = to) {
    uint64_t sites_seen[16] = {0};
    bool admitted = false;
    for (uint32_t start = to, site = MOST_TRACED_SITES, run = 0; from < trace->ends[wave]; from++) {
      struct event event = trace->events[from];
      if (event.site != site || ++run == MAX_LANES)
        run = 0, admitted = trace_admits(sites_seen, event.site, to - start, limit);
      site = event.is_last ? MOST_TRACED_SITES : event.site;
      if (admitted) trace->events[to++] = event;
    }
  }
}

// The replay's share of the time grows with the lines that the dispatch turned out to touch.
static uint32_t replayed_of_each_wave(const struct watch *watch, const struct site_counts *counts) {
  uint64_t lines = 0;
  for (uint32_t site = 0; site < watch->request.code->site_count; site++) lines += counts[site].lines;
  uint64_t share = lines / LINES_PER_REPLAYED / (watch->resident_groups * watch->group_waves);
  return smaller(larger(share, watch->wave_limit), watch->long_wave_limit);
}

static bool start_epoch(struct chip *chip) {
  bool wrapped = ++chip->epoch == EPOCHS;
  if (wrapped) chip->epoch = 1;
  for (struct cache *cache = chip->caches; cache < chip->caches + PLACES; cache++) {
    if (wrapped) free(cache->lines);
    if (wrapped) cache->lines = NULL;
    if (cache->ways && !cache->lines)
      cache->lines = calloc((size_t)cache->instances * cache->sets * cache->ways, sizeof(uint64_t));
    if (cache->ways && !cache->lines) return false;
  }
  return true;
}

bool model_caches(struct watch *watch, struct result *result, const struct site_counts *counts,
                  struct traffic *traffic) {
  const struct code *code = watch->request.code;
  struct chip *chip = code->chip;
  uint32_t group_waves = 1;
  uint32_t multiprocessors = chip->compute_units / chip->dies / watch->request.cus_per_multiprocessor;
  result->traced_groups = watch->window;
  uint32_t limit = replayed_of_each_wave(watch, counts);
  for (uint64_t group = 0; group < watch->window; group++) {
    struct trace *trace = watch->traces[group];
    if (limit < watch->long_wave_limit && trace->ends[trace->waves - 1] > limit) shorten(trace, limit);
    group_waves = larger(group_waves, trace->waves);
    result->traced_lines += trace->ends[trace->waves - 1];
  }
  uint32_t slot_count =
      smaller(watch->window, chip->dies * multiprocessors * watch->request.groups_per_multiprocessor);

  struct replay replay = {watch, chip, result};
  replay.wave_scratch_bytes = (uint64_t)watch->scratch_bytes * watch->wave_size;
  result->footprint = replay.wave_scratch_bytes * group_waves * slot_count;
  result->distinct_read += result->footprint;
  result->distinct_written += result->footprint;
  replay.free_address = (result->footprint / PLACEMENT_BYTES + 1) * PLACEMENT_BYTES;
  replay.placements = calloc(watch->request.allocation_count + 1, sizeof *replay.placements);
  struct slot *slots = calloc(slot_count + 1, sizeof *slots);
  struct wave *waves = calloc((size_t)slot_count * group_waves + 1, sizeof *waves);
  struct sample *samples = calloc(2 * code->site_count + 1, sizeof *samples);
  bool ready = replay.placements && slots && waves && samples && start_epoch(chip);
  if (ready) {
    for (uint32_t index = 0; index < slot_count; index++)
      slots[index] = (struct slot){.die = index % chip->dies,
                                   .multiprocessor = index / chip->dies % multiprocessors,
                                   .waves = &waves[index * group_waves]};
    take_turns(&replay, slots, slot_count, group_waves, samples);
    // The second and third rounds of workgroups are too few to stand for the rest.
    bool settled = watch->window <= slot_count || watch->window >= 4 * slot_count;
    for (uint32_t site = 0; site < code->site_count; site++)
      extrapolate(chip, &code->sites[site], &counts[site], &samples[site],
                  &samples[code->site_count + site], settled, &traffic[site * PLACES]);
  }
  free(samples);
  free(waves);
  free(slots);
  free(replay.placements);
  return ready;
}
