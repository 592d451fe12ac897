// Fragments: the parts of pages that kernels may write, where the rest of the page is the host's
// heap. Such a page is absent from the page table, so only the lane-by-lane path gets here. All of
// it may be read, as compilers widen loads.
//
// They are kept in a chained hash table, by page. Workers read it without a lock: a fragment is
// one atomic word, and nodes are emptied and reused but never freed. The caller serialises changes.
#include "softwave.h"

#include <stdlib.h>

enum { BUCKETS = 1 << 16 };

struct node {
  atomic_ullong fragment;  // address << PAGE_BITS | size, or 0
  struct node *next;
};

static struct node *_Atomic buckets[BUCKETS];

static struct node *_Atomic *bucket_of(uint64_t address) {
  return &buckets[(address >> PAGE_BITS) * 0x9E3779B97F4A7C15ull >> 48];
}

// The range is smaller than a page, and within one.
EXPORT bool sw_set_fragment(uint64_t address, uint64_t size, bool reachable) {
  uint64_t fragment = address << PAGE_BITS | size;
  struct node *_Atomic *bucket = bucket_of(address);
  for (struct node *node = *bucket; node; node = node->next)
    if (node->fragment == (reachable ? 0 : fragment)) {
      node->fragment = reachable ? fragment : 0;
      return true;
    }
  struct node *node = reachable ? malloc(sizeof *node) : NULL;
  if (!node) return false;
  atomic_init(&node->fragment, fragment);
  node->next = *bucket;
  *bucket = node;
  return true;
}

// The access is within one page.
enum fragment_place place_among_fragments(uint64_t address, uint64_t size) {
  enum fragment_place place = NO_FRAGMENT;
  for (struct node *node = *bucket_of(address); node; node = node->next) {
    uint64_t fragment = node->fragment, start = fragment >> PAGE_BITS;
    if (!fragment || start >> PAGE_BITS != address >> PAGE_BITS) continue;
    if (start <= address && address + size <= start + fragment % PAGE_BYTES) return IN_FRAGMENT;
    place = BESIDE_FRAGMENT;
  }
  return place;
}
