// Fourier transforms of packed complex arrays, a thread for each result.
#include "tensors.h"
#include "functions.h"

namespace softwave {

enum Form { COMPLEX, REAL, HALF_SPECTRUM };

DEVICE bool past_middle(Place place, const Tensor &signal) {
  return place.at[3] > signal.sizes[3] / 2;
}

template <class R> KERNEL fft_pack(Address packed, unsigned count, Tensor from, int form) {
  if (item() >= count) return;
  Place place(from, item());
  bool mirrored = form == HALF_SPECTRUM && past_middle(place, from);
  for (int axis = 1; axis < 4; axis++)
    if (mirrored && place.at[axis]) place.at[axis] = from.sizes[axis] - place.at[axis];
  long offset = place.offset(from);
  global<Complex<R>>(packed)[item()] =
      form == REAL ? Complex<R>(global<R>(from.address)[offset])
                   : conjugate_if(mirrored, global<Complex<R>>(from.address)[offset]);
}

template <class R>
KERNEL fft_unpack(Address packed, unsigned count, Tensor to, int form, double scale) {
  if (item() >= count) return;
  Place place(to, item());
  if (form == HALF_SPECTRUM && past_middle(place, to)) return;
  Complex<R> z = global<Complex<R>>(packed)[item()];
  z = {z.x * R(scale), z.y * R(scale)};
  if (form == REAL) global<R>(to.address)[place.offset(to)] = z.x;
  else global<Complex<R>>(to.address)[place.offset(to)] = z;
}

enum Table { ROOTS, CHIRP, FILTER };

// The roots of unity for a length, or the two sequences of Bluestein's algorithm.
template <class R>
KERNEL fft_table(Address out, unsigned count, unsigned length, int table, int sign) {
  if (item() >= count) return;
  unsigned long j = table == FILTER && 2 * item() > count ? count - item() : item();
  double turn = sign * double(table == ROOTS ? 2 * j : j * j % (2ul * length)) / length;
  Complex<R> z = j < length ? Complex<R>(cospi(turn), sinpi(turn)) : Complex<R>(0);
  global<Complex<R>>(out)[item()] = conjugate_if(table == FILTER, z);
}

// One pass of Stockham's algorithm, after passes whose radices multiply to `done`. Neighbours
// along the axis lie `inner` apart.
template <class R>
KERNEL fft_pass(Address out, unsigned count, Address in, unsigned length, unsigned inner,
                unsigned done, unsigned radix, Address roots) {
  if (item() >= count) return;
  unsigned index = item(), at = index / inner % length, span = done * radix;
  unsigned source = index + (at / span * done + at % done - at) * inner;
  unsigned turn = at % span * (length / span), root = 0;
  Complex<R> sum = global<Complex<R>>(in)[source];
#pragma nounroll
  for (unsigned term = 1; term < radix; term++) {
    source += length / radix * inner;
    root += turn, root -= root >= length ? length : 0;
    sum += global<Complex<R>>(in)[source] * global<Complex<R>>(roots)[root];
  }
  global<Complex<R>>(out)[index] = sum;
}

// Multiplies by a table along the axis, and cuts or pads the axis to `length`.
template <class R>
KERNEL fft_modulate(Address out, unsigned count, Address in, unsigned length, unsigned inner,
                    unsigned old_length, Address table, double scale) {
  if (item() >= count) return;
  unsigned index = item(), line = index / inner, at = line % length;
  Complex<R> z = 0;
  if (at < old_length) {
    z = global<Complex<R>>(in)[(line / length * old_length + at) * inner + index % inner];
    z = z * global<Complex<R>>(table)[at];
  }
  global<Complex<R>>(out)[index] = {z.x * R(scale), z.y * R(scale)};
}

}  // namespace softwave
