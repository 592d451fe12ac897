// What translation knows of each probe. sites.py mirrors it.
#pragma once

#include <stdint.h>

enum site_flags {
  WRITES = 1,
  UPDATES = 2,        // an atomic read-modify-write
  SYNCHRONISES = 4,   // atomic or volatile
  ACCUMULATES = 8,    // a plain read beside it sees a partial sum
  TOLERANT = 16,      // may be answered by a plain access
  POLLS = 32,         // decides whether a loop goes on
  SCALAR = 64,        // one access for the wave
  OVERWRITES = 128,   // an update that ignores the old value
  MAY_SIGNAL = 256,   // a plain store in a kernel that has tolerant readers
  ALWAYS_FENCED = 512,  // within the workgroup, as far as anyone can tell
  PLAIN_IN_LDS = 1024,  // volatile, in a kernel that waits for no flag there
  HAS_LOCALS = 2048,    // its bounds are those of the kernel's local variables
  WIDENED = 4096,       // may take the whole dword around the byte or short that is wanted
  // A load that may leave stamps, or a store beside such. Its bounds are those of a run of sites,
  // one for each of the kernel's pointers: its `low` is the place in the launch block, it has no
  // size for the image, and it WRITES if any store does through it.
  STAMPS = 1 << 15,
};

// One access of a kernel, or another place that a probe stands for.
struct site {
  uint32_t low, high;  // of the LDS array that it belongs to, or see HAS_LOCALS
  uint32_t size, flags;
};
