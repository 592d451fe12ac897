// Which bytes of an allocation hold a value, and what transfers do to that.
//
// Each dword has a shadow byte, with a bit for each defined byte, and MOVED.
//
// The host's stores to pinned and managed memory are not followed. It counts as undefined only
// while none of its pages has been touched. PyTorch fills new CPU tensors with junk, which shows by
// itself.
#include "defined_bytes.h"

#include <sys/mman.h>

enum { MOVED = 16 };  // what is undefined was stored or copied here, and so need not be zero

// New memory is zero. If it no longer is, the host has written to it directly.
static uint32_t undefined_in_dword(struct region *region, uint64_t dword) {
  uint32_t value = __atomic_load_n((uint32_t *)(4 * dword), __ATOMIC_ACQUIRE);
  uint32_t shadow = __atomic_load_n(shadow_of(region, 4 * dword), __ATOMIC_ACQUIRE);
  uint32_t undefined = ~shadow & WHOLE;
  if (value && !(shadow & MOVED) && !region->is_reused)
    for (uint32_t byte = 0; byte < 4; byte++)
      if (undefined >> byte & 1 && value >> 8 * byte & 0xFF) region->all_defined = true;
  return region->all_defined ? 0 : undefined;
}

INLINE bool goes_by_pages(const struct region *region) {
  return region->on_host && !region->is_reused;
}

static bool is_untouched(const struct region *region) {
  unsigned char resident[256];
  uint64_t end = region->start + region->size, stride = sizeof resident * PAGE_BYTES;
  for (uint64_t at = region->start & -(uint64_t)PAGE_BYTES; at < end; at += stride) {
    uint64_t size = smaller(end - at, stride);
    if (mincore((void *)at, size, resident)) return false;
    for (uint32_t page = 0; page < divide_up(size, PAGE_BYTES); page++)
      if (resident[page] & 1) return false;
  }
  return true;
}

// Returns a bit for each undefined byte, of at most 64.
INLINE uint64_t undefined_in_global(struct region *region, uint64_t address, uint32_t size) {
  uint64_t undefined = 0;
  for (uint64_t dword = address / 4; 4 * dword < address + size; dword++) {
    uint32_t bytes = covered(dword, address, size);
    if (bytes & ~*shadow_of(region, 4 * dword))
      undefined |= in_run(undefined_in_dword(region, dword) & bytes, dword, address);
  }
  return undefined;
}

uint64_t undefined_for(const struct access *access, struct region *region, uint64_t address) {
  uint32_t flags = access->site->flags, size = access->site->size;
  if (!goes_by_pages(region)) return undefined_in_global(region, address, size);
  // A flag may well rely on the zeros of new pages.
  bool is_flag = flags & POLLS || (flags & (SYNCHRONISES | UPDATES)) == SYNCHRONISES;
  if (is_flag || !is_untouched(region)) region->all_defined = true;
  return region->all_defined ? 0 : UINT64_MAX >> (64 - size);
}

void undefine_global(struct region *region, uint64_t address, uint32_t size, uint64_t bytes) {
  uint64_t before = address / 4 - region->start / 4;
  if (before < region->defined_dwords) region->defined_dwords = before;
  for (uint64_t dword = address / 4; 4 * dword < address + size; dword++) {
    uint8_t *shadow = shadow_of(region, 4 * dword), undefined = in_dword(bytes, dword, address);
    if (!undefined) continue;
    __atomic_fetch_or(shadow, MOVED, __ATOMIC_RELEASE);
    __atomic_fetch_and(shadow, ~undefined, __ATOMIC_RELEASE);
  }
}

bool is_region_defined(struct region *region) {
  if (!region->all_defined && goes_by_pages(region) && !is_untouched(region))
    region->all_defined = true;
  if (region->all_defined || !region->defined) return true;
  uint64_t at = region->defined_dwords, whole = region->size / 4;
  for (uint64_t eight; at + 8 <= whole; at += 8) {
    memcpy(&eight, region->defined + at, 8);
    if (~eight & 0x0F0F0F0F0F0F0F0F) break;
  }
  while (at < whole && !(~region->defined[at] & WHOLE)) at++;
  if (at != region->defined_dwords) region->defined_dwords = at;
  return at == whole && !(~region->defined[at] & ((1u << region->size % 4) - 1));
}

bool is_span_defined(const struct region *region, uint64_t address, uint64_t size) {
  if (region->all_defined || address + size - region->start <= 4 * region->defined_dwords)
    return true;
  const uint8_t *shadow = shadow_of(region, address);
  uint8_t common = WHOLE;
  for (uint64_t at = 0; at < (address % 4 + size + 3) / 4; at++) common &= shadow[at];
  return common == WHOLE;
}

// Another thread may be defining the dword's other bytes.
INLINE void define_edge(struct region *region, uint64_t dword, uint64_t address, uint64_t size) {
  uint8_t *shadow = shadow_of(region, 4 * dword), bytes = covered(dword, address, size);
  if (~*shadow & bytes) __atomic_fetch_or(shadow, bytes, __ATOMIC_RELAXED);
}

void define_span(struct region *region, uint64_t address, uint64_t size) {
  if (!region->all_defined && goes_by_pages(region)) region->all_defined = true;
  if (region->all_defined && !region->is_view) return;
  uint64_t first = (address + 3) / 4, end = (address + size) / 4;
  if (address & 3) define_edge(region, address / 4, address, size);
  if ((address + size) & 3 && end >= first) define_edge(region, end, address, size);
  if (end == first + 1) *shadow_of(region, 4 * first) = WHOLE;
  else if (end > first) memset(shadow_of(region, 4 * first), WHOLE, end - first);
}

void trace_back(const struct region *region, struct origin *origin) {
  struct origin earlier;
  if (!(*shadow_of(region, origin->address) & MOVED) ||
      !find_moved(region, origin->address, &earlier))
    return;
  if (earlier.party.site != NOBODY) {
    earlier.is_padding |= origin->is_padding;
    earlier.is_spare |= origin->is_spare;
    *origin = earlier;
  } else {
    origin->address = earlier.address;
    origin->is_copied = true;
  }
}

static struct origin origin_of_copy(const struct region *source, uint64_t address) {
  struct origin origin = {NO_PARTY, NOBODY, address};
  trace_back(source, &origin);
  return origin;
}

static void read_out(const struct operation *operation, struct region *source, uint64_t from,
                     uint64_t width) {
  if (!undefined_in_global(source, from, smaller(width, 64))) return;
  struct origin origin = origin_of_copy(source, from);
  report(origin.is_copied ? UNDEFINED_COPY : UNDEFINED,
         (struct party){operation->summary.number, 0, 0, 0, NOBODY, NOBODY},
         operation->summary.program, origin.party, origin.program, origin.address);
}

// Random data may hold the pattern once, so a dword counts only beside another, or as the last.
static bool is_junk(const uint8_t *bytes, uint64_t at, uint64_t size) {
  static const uint32_t junk = 0x7fedbeef;
  if (memcmp(bytes + at, &junk, 4)) return false;
  return at + 8 > size || !memcmp(bytes + at + 4, &junk, 4) ||
         (at >= 4 && !memcmp(bytes + at - 4, &junk, 4));
}

// A target that counts as all defined must be covered wholly.
static void undefine_junk(struct region *target, uint64_t to, uint64_t from, uint64_t size) {
  for (uint64_t at = -from & 3; at + 4 <= size; at += 4) {
    if (!is_junk((const uint8_t *)from, at, size)) continue;
    if (target->all_defined) {
      target->all_defined = false;
      target->is_reused = true;
      define_span(target, to, size);
    }
    undefine_global(target, to + at, 4, WHOLE);
  }
}

// For a CPU tensor that a kernel is about to use in place.
EXPORT void check_find_junk(struct region *region) {
  if (region->defined) undefine_junk(region, region->start, region->start, region->size);
}

void define_row(const struct operation *operation, struct region *target, uint64_t to,
                struct region *source, uint64_t from, uint64_t width) {
  bool has_doubt = source && !source->on_host && !is_region_defined(source) &&
                   !is_span_defined(source, from, width);
  if (has_doubt && operation->value_use == READS_OUT) read_out(operation, source, from, width);
  if (target && goes_by_pages(target)) target->all_defined = true;
  if (!target || target->all_defined) return;
  // Where the two overlap, the source's shadow would be overwritten before it is read.
  if (!has_doubt || (to < from + width && from < to + width)) {
    define_span(target, to, width);
    if (operation->value_use == MAY_COPY_JUNK && !source) undefine_junk(target, to, from, width);
    return;
  }
  bool is_noted = false;
  for (uint64_t at = 0, size; at < width; at += size) {
    size = smaller(width - at, 64 - (to + at) % 4);
    uint64_t undefined = undefined_in_global(source, from + at, size);
    define_span(target, to + at, size);
    if (!undefined) continue;
    if (!is_noted)
      note_moved(target, to, width, origin_of_copy(source, from + at + __builtin_ctzll(undefined)));
    is_noted = true;
    undefine_global(target, to + at, size, undefined);
  }
}
