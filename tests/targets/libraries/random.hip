#include "files.h"

#include <rocrand/rocrand.h>

void generate(rocrand_rng_type type, const std::string &path, uint64_t seed, size_t count) {
  rocrand_generator generator;
  DeviceArray<unsigned> numbers(count);
  CHECK(rocrand_create_generator(&generator, type));
  CHECK(rocrand_set_seed(generator, seed));
  CHECK(rocrand_generate(generator, numbers.data, count));
  numbers.save(path);
  CHECK(rocrand_destroy_generator(generator));
}

int main(int, char **arguments) {
  std::string folder = arguments[1];
  uint64_t seed = std::stoull(arguments[2]), count = std::stoull(arguments[3]);
  rocrand_generator only_in_amds;  // softwave's rocRAND would give the same numbers below
  CHECK(rocrand_create_generator(&only_in_amds, ROCRAND_RNG_PSEUDO_MRG32K3A));
  generate(ROCRAND_RNG_PSEUDO_PHILOX4_32_10, folder + "/philox", seed, count);
  generate(ROCRAND_RNG_PSEUDO_XORWOW, folder + "/xorwow", seed, count);
}
