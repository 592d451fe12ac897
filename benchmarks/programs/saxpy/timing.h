// Prints the best milliseconds for saxpy on resident arrays, then for saxpy with its transfers.
// The file that includes this defines upload, saxpy and download.
#include <algorithm>
#include <cstdio>
#include <ctime>
#include <vector>

template <class Work>
double best_of(Work work) {
  double best = 1e9;
  for (int round = 0; round < ROUNDS; round++) {
    timespec start, end;
    clock_gettime(CLOCK, &start);
    work();
    clock_gettime(CLOCK, &end);
    best = std::min(best, (end.tv_sec - start.tv_sec) * 1e3 + (end.tv_nsec - start.tv_nsec) / 1e6);
  }
  return best;
}

int main() {
  const int n = 1 << 24;
  std::vector<float> x(n, 1), y(n, 0);
  upload(x.data(), y.data(), n);
  double resident = best_of([&] { saxpy(2, x.data(), y.data(), n); });
  download(x.data(), y.data(), n);
  double whole = best_of([&] {
    upload(x.data(), y.data(), n);
    saxpy(2, x.data(), y.data(), n);
    download(x.data(), y.data(), n);
  });
  std::printf("%f %f\n", resident, whole);
  return std::count(y.begin(), y.end(), 4 * ROUNDS) != n;
}
