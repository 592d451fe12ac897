// The great-circle distance from each place to each of a few sites. Angles are in radians.
extern "C" __global__ void haversine(double *distances, const double *latitudes,
                                     const double *longitudes, const double *sites, int count,
                                     int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  double latitude = latitudes[i], longitude = longitudes[i];
  for (int k = 0; k < count; k++) {
    double north = sin(0.5 * (sites[2 * k] - latitude));
    double east = sin(0.5 * (sites[2 * k + 1] - longitude));
    double a = north * north + cos(latitude) * cos(sites[2 * k]) * east * east;
    distances[k * n + i] = 2.0 * 6371.0 * atan2(sqrt(a), sqrt(1.0 - a));
  }
}
