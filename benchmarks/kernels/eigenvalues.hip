// The eigenvalues of symmetric 3x3 tensors, by five sweeps of Jacobi rotations.
__device__ void annihilate(double *pp, double *qq, double *pq, double *rp, double *rq) {
  if (fabs(*pq) < 1e-18) return;
  double theta = (*qq - *pp) / (2.0 * *pq);
  double t = copysign(1.0, theta) / (fabs(theta) + sqrt(theta * theta + 1.0));
  double c = 1.0 / sqrt(t * t + 1.0), s = t * c, old = *rp;
  *pp -= t * *pq;
  *qq += t * *pq;
  *pq = 0.0;
  *rp = c * old - s * *rq;
  *rq = s * old + c * *rq;
}

extern "C" __global__ void eigenvalues(double *values, const double *tensors, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  double xx = tensors[i], yy = tensors[n + i], zz = tensors[2 * n + i];
  double xy = tensors[3 * n + i], xz = tensors[4 * n + i], yz = tensors[5 * n + i];
  for (int sweep = 0; sweep < 5; sweep++) {
    annihilate(&xx, &yy, &xy, &xz, &yz);
    annihilate(&xx, &zz, &xz, &xy, &yz);
    annihilate(&yy, &zz, &yz, &xy, &xz);
  }
  double least = fmin(xx, fmin(yy, zz)), most = fmax(xx, fmax(yy, zz));
  values[i] = least;
  values[n + i] = xx + yy + zz - least - most;
  values[2 * n + i] = most;
}
