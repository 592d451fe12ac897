// Numbers and views for every kernel. No HIP header is read, so that compiling is quick.
#ifndef DEVICE  // the guard: headers are pasted in, and `#pragma once` would not see that
#define DEVICE __attribute__((device, always_inline)) inline
#define KERNEL __attribute__((global, amdgpu_flat_work_group_size(THREADS, THREADS))) void
#define SHARED __attribute__((shared))

// Clang looks for this while it checks the host's side of a kernel.
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);

namespace softwave {

constexpr int THREADS = 256;
using Address = unsigned long;
using half = _Float16;
using int8 = signed char;

DEVICE int thread() { return __builtin_amdgcn_workitem_id_x(); }
DEVICE long group_x() { return unsigned(__builtin_amdgcn_workgroup_id_x()); }
DEVICE long group_y() { return unsigned(__builtin_amdgcn_workgroup_id_y()); }
DEVICE long group_z() { return unsigned(__builtin_amdgcn_workgroup_id_z()); }
DEVICE long item() { return group_x() * THREADS + thread(); }

DEVICE void barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// Naming the address space spares the kernel flat accesses.
template <class T> DEVICE T *global(Address address) {
  return (T *)(__attribute__((address_space(1))) T *)address;
}

struct bfloat {
  unsigned short bits;
  bfloat() = default;
  DEVICE bfloat(float x) {
    unsigned all = __builtin_bit_cast(unsigned, x);
    bits = x != x ? all >> 16 | 0x40 : (all + 0x7fff + (all >> 16 & 1)) >> 16;
  }
  DEVICE operator float() const { return __builtin_bit_cast(float, unsigned(bits) << 16); }
};

template <class R> struct Complex {
  R x, y;
  Complex() = default;
  DEVICE Complex(R x, R y = 0) : x(x), y(y) {}
  DEVICE Complex operator+(Complex b) const { return {x + b.x, y + b.y}; }
  DEVICE Complex operator-(Complex b) const { return {x - b.x, y - b.y}; }
  DEVICE Complex operator*(Complex b) const { return {x * b.x - y * b.y, x * b.y + y * b.x}; }
  DEVICE Complex operator/(Complex b) const {
    R size = (b.x < 0 ? -b.x : b.x) + (b.y < 0 ? -b.y : b.y);  // keeps the squares in range
    R p = b.x / size, q = b.y / size, norm = p * p + q * q;
    return {(x / size * p + y / size * q) / norm, (y / size * p - x / size * q) / norm};
  }
  DEVICE void operator+=(Complex b) { *this = *this + b; }
  DEVICE bool operator==(Complex b) const { return x == b.x && y == b.y; }
};

template <class T> struct Traits { using Wide = T; using Real = T; };
template <> struct Traits<half> : Traits<float> {};
template <> struct Traits<bfloat> : Traits<float> {};
template <> struct Traits<int8> : Traits<int> {};
template <class R> struct Traits<Complex<R>> { using Wide = Complex<R>; using Real = R; };
template <class T> using Wide = typename Traits<T>::Wide;
template <class T> using Real = typename Traits<T>::Real;
template <class T> constexpr bool IS_COMPLEX = !__is_same(Wide<T>, Real<T>);

template <class T> DEVICE T conjugate_if(bool, T a) { return a; }
template <class R> DEVICE Complex<R> conjugate_if(bool wanted, Complex<R> a) {
  return {a.x, wanted ? -a.y : a.y};
}
template <class T> DEVICE T real(T a) { return a; }
template <class R> DEVICE R real(Complex<R> a) { return a.x; }
template <class T> DEVICE T imaginary(T) { return 0; }
template <class R> DEVICE R imaginary(Complex<R> a) { return a.y; }

// Multiplying by a complex one would turn an infinity into a NaN.
template <class T> DEVICE T scaled(T factor, T a) { return factor == T(1) ? a : factor * a; }

enum Part { ALL, UPPER, LOWER };
DEVICE bool within(int part, long row, long column) {
  return part == ALL || (part == UPPER ? row <= column : row >= column);
}

// Which step is known to be one.
enum Dense { NEITHER, ROWS, COLUMNS };

template <class T, int DENSE> struct View {
  T *first;
  long row_step, column_step;
  bool conjugate;
  DEVICE T &at(long row, long column = 0) const {
    if (DENSE == ROWS) return (first + column * column_step)[row];
    if (DENSE == COLUMNS) return (first + row * row_step)[column];
    return first[row * row_step + column * column_step];
  }
  DEVICE T raw(long row, long column) const { return conjugate_if(conjugate, at(row, column)); }
  DEVICE Wide<T> operator()(long row, long column = 0) const { return raw(row, column); }
};

struct Matrix {
  Address address;
  long offset, row_step, column_step, batch_step;
  int indirect, conjugate;
  template <class T, int DENSE = NEITHER> DEVICE View<T, DENSE> view(long batch) const {
    Address start = indirect && address ? global<Address>(address)[batch] : address;
    return {global<T>(start) + offset + batch * batch_step, row_step, column_step, conjugate != 0};
  }
};

struct Scalar {
  enum Form { REAL, COMPLEX, HALF };
  double x, y;
  Address address;
  int form, conjugate;
  template <class T> DEVICE T as() const {
    Real<T> first = x;
    if (address) first = form == HALF ? Real<T>(*global<half>(address)) : *global<Real<T>>(address);
    if constexpr (IS_COMPLEX<T>) {
      Real<T> second = address && form == COMPLEX ? global<Real<T>>(address)[1] : y;
      return conjugate_if(conjugate, T(first, second));
    } else {
      return first;
    }
  }
};

// Every thread receives the result. `shared` has an element for each.
template <class T, class Join> DEVICE T across_group(T *shared, T own, Join join) {
  shared[thread()] = own;
  barrier();
#pragma nounroll
  for (int width = THREADS / 4; width; width /= 4) {
    if (thread() < width) {
      T *mine = shared + thread();
      *mine = join(join(*mine, mine[width]), join(mine[2 * width], mine[3 * width]));
    }
    barrier();
  }
  T all = shared[0];
  barrier();
  return all;
}

template <class T> DEVICE T group_sum(T *shared, T own) {
  return across_group(shared, own, [](T a, T b) { return a + b; });
}

DEVICE float square_root(float x) { return __builtin_sqrtf(x); }
DEVICE double square_root(double x) { return __builtin_sqrt(x); }
template <class T> DEVICE T absolute(T x) { return __builtin_elementwise_abs(x); }

}  // namespace softwave
#endif
