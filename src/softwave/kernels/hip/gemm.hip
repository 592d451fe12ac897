#include "tiles.h"

namespace softwave {

// d = alpha * a * b + beta * c. A zero factor leaves its operands unread.
template <class T, class Out, int HEIGHT, int WIDTH, int A, int B, int D>
KERNEL gemm(Matrix a_, Matrix b_, Matrix c_, Matrix d_, long rows, long columns, long depth,
            Scalar alpha_, Scalar beta_, int part, int real_diagonal) {
  using W = Wide<T>;
  W alpha = alpha_.as<W>(), beta = beta_.as<W>();
  if (alpha == W(0) || !depth) alpha = depth = a_.address = b_.address = 0;
  if (beta == W(0)) c_.address = 0;
  auto a = a_.view<T, A>(group_z());
  auto b = b_.view<T, B>(group_z());
  auto c = c_.view<Out, D>(group_z()), d = d_.view<Out, D>(group_z());
  multiply_tile<T, HEIGHT, WIDTH, A == COLUMNS, B == ROWS>(
      rows, columns, depth, [&](long i, long k) { return a.raw(i, k); },
      [&](long k, long j) { return b.raw(k, j); },
      [&](long i, long j, W sum) {
        if (!within(part, i, j)) return;
        sum = scaled(alpha, sum);
        if (beta != W(0)) sum += scaled(beta, c(i, j));
        d.at(i, j) = real_diagonal && i == j ? W(real(sum)) : sum;
      });
}

}  // namespace softwave
