// What LLVM 19 alone gets wrong: a division, and sections with gaps in `target update`. Also the
// forms of `lastprivate` that are not refused.
#include "expect.h"

#define OMP(...) TEXT(omp __VA_ARGS__)
#define TEXT(...) _Pragma(#__VA_ARGS__)

// The device's cells hold 1 and the host's 0. Afterwards, so do those that `moved` leaves out.
#define UPDATE(whole, first, moved, ...)                             \
  for (int i = 0; i < 64; i++) (&first)[i] = 1;                      \
  OMP(target data map(to : whole)) {                                 \
    for (int i = 0; i < 64; i++) (&first)[i] = 0;                    \
    OMP(target update __VA_ARGS__)                                   \
    OMP(taskwait)                                                    \
    for (int i = 0; i < 64; i++) EXPECT((&first)[i] == (moved));     \
  }

static void sections(int one, int two, int eight) {
  int a[64], m[8][8], t[4][4][4], *p = a;
  struct { int other, v[8][8]; } s;
  UPDATE(a, a[0], i < 11 && i % 3 == 1, from(a[1 : 4 : 3]))
  UPDATE(a, a[0], i >= 2 && i < 6, from(a[one ? 2 : 3 : 4 : one]))
  UPDATE(a, a[0], i == 0 || i == 2 || i == 9, from(present : p[ : two : two], a[9]) if (one) nowait)
  UPDATE(m, m[0][0], i / 8 >= 1 && i / 8 < 3 && i % 8 < 2, from(m[1 : 2][0 : 2]))
  UPDATE(m, m[0][0], i == 9 || i == 10 || i == 17 || i == 18, from(m[one : two][one : two]))
  UPDATE(m, m[0][0], i >= 8 && i < 24, from(m[one : two][0 : eight]))
  UPDATE(m, m[0][0], i / 8 == 0 || i / 8 == 2, from(m[0 : 2 : 2][ : ]))
  UPDATE(m, m[0][0], i == 11 || i == 27, from(m[1 : 2 : 2][3]))
  UPDATE(t, t[0][0][0], i == 20 || i == 21 || i == 24 || i == 25, from(t[1][1 : 2][0 : 2]))
  UPDATE(t, t[0][0][0], i < 32 && i % 8 == 7, from(t[0 : 2][1 : : 2][3 : ]))
  UPDATE(s, s.v[0][0], i == 9 || i == 12 || i == 25 || i == 28, from(s.v[1 : 2 : 2][1 : 2 : 3]))

  int sum = 0;
  for (int i = 0; i < 64; i++) a[i] = 0;
#pragma omp target data map(to : a)
  {
    for (int i = 0; i < 64; i++) a[i] = i;
#pragma omp target update \
    to(a[10 : 3 : 10])
#pragma omp target map(sum)
    for (int i = 0; i < 64; i++) sum += a[i];
  }
  EXPECT(sum == 60);
}

static void last_values(int n) {
  int i, j, last;
#pragma omp target teams distribute parallel for collapse(2) lastprivate(i, j) map(i, j)
  for (i = 0; i < n; i++)
    for (j = 0; j < 7; j++) {}
  EXPECT(i == n && j == 7);
#pragma omp target teams distribute lastprivate(last) map(last) num_teams(3) thread_limit(32)
  for (i = 0; i < n; i++) last = i;
  EXPECT(last == n - 1);
#pragma omp teams distribute parallel for lastprivate(last)  // on the host
  for (i = 0; i < n; i++) last = 2 * i;
  EXPECT(last == 2 * n - 2);
#if 0
#pragma omp target teams distribute parallel for lastprivate(last)
#endif
}

static void narrow_division(int divisor) {
  int wrong = 0;
#pragma omp target teams distribute parallel for reduction(+ : wrong) num_teams(2)
  for (unsigned i = 0; i < 1000; i++) {
    unsigned hash = i * 2654435761u >> 8;
    wrong += hash / (divisor & 255) != hash / 3;
  }
  EXPECT(!wrong);
}

int main(void) {
  narrow_division(3);
  sections(1, 2, 8);
  last_values(1000);
}
