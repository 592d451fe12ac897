// XORWOW (Marsaglia, 2003) and Philox, in rocRAND's order.
#include "philox.h"
#include "functions.h"

namespace softwave {

enum Distribution { BITS, UNIFORM, NORMAL, LOG_NORMAL };

constexpr long PHILOX_THREADS = 1024 * 256;  // of rocRAND's kernel, each with four words in turn

// One draw: a value, or a pair of normal ones, from the words that `next` gives.
template <class T, int KIND, class Next>
DEVICE void draw(T *out, long count, long index, double mean, double deviation, Next next) {
  auto fraction = [&] {  // in (0, 1]
    unsigned long low = next();
    if constexpr (sizeof(T) == 4) {
      return unsigned(low) * 0x1p-32f + 0x1p-32f;
    } else {
      unsigned long high = next();
      return (KIND == UNIFORM ? low | high >> 11 << 32 : low ^ high << 21) * 0x1p-53 + 0x1p-53;
    }
  };
  if constexpr (KIND == BITS) {
    out[index] = next();
  } else if constexpr (KIND == UNIFORM) {
    out[index] = fraction();
  } else {
    T radius = square_root(-2 * log(fraction())), turn = 2 * fraction();
    auto shaped = [&](T x) {
      x = T(mean) + x * radius * T(deviation);
      return KIND == LOG_NORMAL ? exp(x) : x;
    };
    out[2 * index] = shaped(sinpi(turn));
    if (2 * index + 1 < count) out[2 * index + 1] = shaped(cospi(turn));
  }
}

template <class T, int KIND>
KERNEL philox(Address out, long count, long head, long draws, double mean, double deviation,
              unsigned long seed, unsigned long position, int words_in_draw) {
  if (item() >= draws) return;
  long head_draws = KIND < NORMAL ? head : (head + 1) / 2, index = item();
  if (index < head_draws) {
    count = head;
  } else {
    index -= head_draws, out += head * sizeof(T), count -= head;
    // rocRAND's first thread goes on from the head's words. The others skip one for each value.
    bool is_first = index * words_in_draw / 4 % PHILOX_THREADS == 0;
    position += is_first ? head_draws * words_in_draw : head;
  }
  position += index * words_in_draw;
  unsigned a, b, c, d;
  bool fresh = true;
  draw<T, KIND>(global<T>(out), count, index, mean, deviation, [&] {
    unsigned place = position % 4;
    if (fresh || !place) {
      a = position / 4, b = position >> 34, c = d = 0, fresh = false;
      scramble(seed, a, b, c, d);
    }
    position++;
    return place == 0 ? a : place == 1 ? b : place == 2 ? c : d;
  });
}

// Five words and a counter. In memory, each is an array over the engines.
template <int ENGINES> struct Xorwow {
  unsigned words[6];
  DEVICE Xorwow(Address states, long engine) {
    for (int i = 0; i < 6; i++) words[i] = global<unsigned>(states)[i * ENGINES + engine];
  }
  DEVICE void save(Address states, long engine) const {
    for (int i = 0; i < 6; i++) global<unsigned>(states)[i * ENGINES + engine] = words[i];
  }
  DEVICE unsigned next() {
    unsigned mixed = words[0] ^ words[0] >> 2;
    for (int i = 0; i < 4; i++) words[i] = words[i + 1];
    words[4] ^= words[4] << 4 ^ mixed ^ mixed << 1;
    return words[4] + (words[5] += 362437);
  }
};

// Doubles the engines. The jump is a matrix over GF(2), with five words for each bit of a state.
template <int ENGINES> KERNEL spread_xorwow(Address states, long known, Address jump) {
  if (item() >= known) return;
  Xorwow<ENGINES> from(states, item()), to = from;
  unsigned *rows = global<unsigned>(jump);
  for (int i = 0; i < 5; i++) to.words[i] = 0;
#pragma nounroll
  for (int bit = 0; bit < 32; bit++)
    for (int word = 0; word < 5; word++)
      for (int i = 0; i < 5; i++)
        to.words[i] ^= rows[(word * 32 + bit) * 5 + i] & -(from.words[word] >> bit & 1);
  to.save(states, known + item());
}

template <int ENGINES> KERNEL step_xorwow(Address states, long count) {
  if (item() >= count) return;
  Xorwow<ENGINES> engine(states, item());
  engine.next();
  engine.save(states, item());
}

// The engines take turns, from `first`. The last draws the value before an unaligned pair, if any.
template <class T, int KIND, int ENGINES>
KERNEL xorwow(Address out, long count, long head, long draws, double mean, double deviation,
              Address states, unsigned long first) {
  long own = (first + item()) % ENGINES;
  Xorwow<ENGINES> engine(states, own);
#pragma nounroll
  for (long index = item(); index < draws; index += ENGINES) {
    bool has_head = head && index == draws - 1;
    auto next = [&] { return engine.next(); };
    if (has_head) draw<T, KIND>(global<T>(out), head, 0, mean, deviation, next);
    if (!has_head || count % 2 == 0)
      draw<T, KIND>(global<T>(out) + head, count - head, index, mean, deviation, next);
  }
  engine.save(states, own);
}

}  // namespace softwave
