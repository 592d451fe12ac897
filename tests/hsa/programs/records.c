// A mapper's items, and the C library in a region.
#include <complex.h>
#include <math.h>
#include <string.h>

#include "expect.h"

typedef struct { int count; char *letters; } Word;
#pragma omp declare mapper(Word w) map(w, w.letters[0 : w.count])

int main(void) {
  char letters[8] = "abc";
  Word word = {sizeof letters, letters};
  double complex z = 3 + 4 * I;
#pragma omp target map(word, z)
  {
    memmove(word.letters + 1, word.letters, strlen(word.letters));
    memset(word.letters + 4, '0' + abs(strcmp(word.letters, "aabe")), 2);
    z = csqrt(conj(z)) * cabs(z);
  }
  EXPECT(!strcmp(letters, "aabc22") && cabs(z - (10 - 5 * I)) < 1e-12);
}
