// Copies and fills, cut into pieces so that all workers share a large one.
#include "softwave.h"

#include <string.h>

enum { PIECE_BYTES = 1 << 20 };

static bool overlaps(const struct transfer *transfer) {
  const uint8_t *to = transfer->to, *source = transfer->source;
  return source && to < source + transfer->width && source < to + transfer->width;
}

static uint64_t piece_bytes(const struct transfer *transfer) {
  return overlaps(transfer) ? transfer->width * transfer->rows : PIECE_BYTES;
}

uint64_t transfer_pieces(const struct transfer *transfer) {
  return divide_up(transfer->width * transfer->rows, piece_bytes(transfer));
}

// Pieces and rows start on a whole pattern: a width is a multiple of the pattern's own size.
static void fill(uint8_t *to, uint32_t pattern, uint64_t bytes) {
  if (pattern == (pattern & 0xff) * 0x01010101u) {
    memset(to, pattern, bytes);
    return;
  }
  uint64_t at = 0;
  for (; at + 4 <= bytes; at += 4) memcpy(to + at, &pattern, 4);
  memcpy(to + at, &pattern, bytes - at);
}

void run_transfer(const struct transfer *transfer, uint64_t first_piece, uint64_t pieces) {
  uint64_t at = first_piece * piece_bytes(transfer);
  uint64_t end = smaller(at + pieces * piece_bytes(transfer), transfer->width * transfer->rows);
  pthread_rwlock_rdlock(&remapping_lock);
  while (at < end) {
    uint64_t row = at / transfer->width, column = at % transfer->width;
    uint64_t bytes = smaller(transfer->width - column, end - at);
    uint8_t *to = transfer->to + row * transfer->to_pitch + column;
    if (transfer->source)
      memmove(to, transfer->source + row * transfer->source_pitch + column, bytes);
    else
      fill(to, transfer->pattern, bytes);
    at += bytes;
  }
  pthread_rwlock_unlock(&remapping_lock);
}
