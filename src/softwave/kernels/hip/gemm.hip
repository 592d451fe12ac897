#include "tiles.h"

namespace softwave {

enum Precision { FULL, HALF_SUMS, XF32 };

template <class T, int PRECISION> struct Arithmetic {
  using Sum = Wide<T>;
  static DEVICE T factor(T x) {
    if constexpr (PRECISION != XF32) return x;
    else return __builtin_bit_cast(float, __builtin_bit_cast(unsigned, x) & 0xffffe000);
  }
};
template <> struct Arithmetic<half, HALF_SUMS> : Arithmetic<half, FULL> {
  using Sum = half;
};

// d = alpha * a * b + beta * c. A zero factor leaves its operands unread.
template <class T, class Out, int HEIGHT, int WIDTH, int A, int B, int D, int PRECISION>
KERNEL gemm(Matrix a_, Matrix b_, Matrix c_, Matrix d_, long rows, long columns, long depth,
            Scalar alpha_, Scalar beta_, int part, int real_diagonal) {
  using W = Wide<T>;
  using Own = Arithmetic<T, PRECISION>;
  W alpha = alpha_.as<W>(), beta = beta_.as<W>();
  if (alpha == W(0) || !depth) alpha = depth = a_.address = b_.address = 0;
  if (beta == W(0)) c_.address = 0;
  auto a = a_.view<T, A>(group_z());
  auto b = b_.view<T, B>(group_z());
  auto c = c_.view<Out, D>(group_z()), d = d_.view<Out, D>(group_z());
  multiply_tile<T, HEIGHT, WIDTH, A == COLUMNS, B == ROWS, typename Own::Sum>(
      rows, columns, depth, [&](long i, long k) { return Own::factor(a.raw(i, k)); },
      [&](long k, long j) { return Own::factor(b.raw(k, j)); },
      [&](long i, long j, W sum) {
        if (!within(part, i, j)) return;
        sum = scaled(alpha, sum);
        if (beta != W(0)) sum += scaled(beta, c(i, j));
        d.at(i, j) = real_diagonal && i == j ? W(real(sum)) : sum;
      });
}

}  // namespace softwave
