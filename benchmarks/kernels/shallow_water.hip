// A finite-volume step of the shallow-water equations along a channel, with HLL fluxes.
struct Flux {
  double mass, momentum;
};

__device__ Flux hll(double hl, double ql, double hr, double qr) {
  double ul = ql / hl, ur = qr / hr, cl = sqrt(9.81 * hl), cr = sqrt(9.81 * hr);
  double slow = fmin(ul - cl, ur - cr), fast = fmax(ul + cl, ur + cr);
  Flux left = {ql, ql * ul + 4.905 * hl * hl}, right = {qr, qr * ur + 4.905 * hr * hr}, mixed;
  if (slow >= 0.0) return left;
  if (fast <= 0.0) return right;
  mixed.mass = (fast * left.mass - slow * right.mass + slow * fast * (hr - hl)) / (fast - slow);
  mixed.momentum =
      (fast * left.momentum - slow * right.momentum + slow * fast * (qr - ql)) / (fast - slow);
  return mixed;
}

extern "C" __global__ void shallow_water(double *next, const double *h, const double *q, double dt,
                                         double dx, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  int before = max(i - 1, 0), after = min(i + 1, n - 1);
  Flux in = hll(h[before], q[before], h[i], q[i]), out = hll(h[i], q[i], h[after], q[after]);
  next[i] = h[i] - dt / dx * (out.mass - in.mass);
  next[n + i] = q[i] - dt / dx * (out.momentum - in.momentum);
}
