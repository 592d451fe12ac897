// Prints each check that fails, then the number of checks.
#include <omp.h>

#include <algorithm>
#include <cstdio>
#include <vector>

static int checks;
#define EXPECT(condition) (checks++, (condition) || std::printf("line %d\n", __LINE__))
#define PRAGMA(text) _Pragma(#text)

#define CHECK_LOOP(...)                                                                          \
  for (Index n : {0, 1, 2, 7, 100}) {                                                            \
    std::vector<int> visits(n);                                                                  \
    Index last = 0, sum = 0;                                                                     \
    PRAGMA(omp parallel for num_threads(3) lastprivate(last) reduction(+ : sum) __VA_ARGS__)     \
    for (Index i = 0; i < n; i++) visits[i]++, last = i + 1, sum += i;                           \
    EXPECT(std::count(visits.begin(), visits.end(), 1) == long(n));                              \
    EXPECT((!n || last == n) && sum == n * (n - 1) / 2);                                         \
  }

template <typename Index> void check_loops() {
  CHECK_LOOP()
  CHECK_LOOP(schedule(static, 4))
  // Without `monotonic`, libomp lets the last iteration's thread go on to an earlier one.
  CHECK_LOOP(schedule(monotonic : dynamic, 3))
  CHECK_LOOP(schedule(guided))
  CHECK_LOOP(schedule(runtime))
  CHECK_LOOP(if (n > 2) schedule(monotonic : dynamic))
}

int main() {
  check_loops<int>();
  check_loops<size_t>();

  int entered = 0, once = 0, team = 0, sections = 0, cells = 0, total = 0, agreed = 0;
#pragma omp parallel num_threads(4)
  {
#pragma omp critical
    entered++;
#pragma omp single
    once++;
#pragma omp master
    team = omp_get_num_threads();
#pragma omp sections reduction(| : sections)
    {
#pragma omp section
      sections |= 1;
#pragma omp section
      sections |= 2;
    }
#pragma omp for schedule(dynamic) reduction(+ : total)
    for (int row = 10; row > 0; row -= 2) {
      total += row;
#pragma omp parallel for schedule(dynamic) collapse(2)
      for (int a = 0; a < 2; a++) {
        for (int b = 0; b < 3; b++) {
#pragma omp atomic
          cells++;
        }
      }
    }
#pragma omp atomic
    agreed += total == 30;
  }
  EXPECT(entered == 4 && once == 1 && team == 4 && sections == 3 && cells == 30 && agreed == 4);
  std::printf("%d checks\n", checks);
}
