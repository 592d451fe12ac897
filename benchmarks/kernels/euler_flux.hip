// Rusanov fluxes of the Euler equations through the four faces of each cell of a mesh.
struct State {
  float density, mx, my, mz, energy;
};

struct Face {
  float nx, ny, nz;
  int neighbour;  // negative at a boundary
};

__device__ float add_flux(State *sum, State s, Face face) {
  float squared = s.mx * s.mx + s.my * s.my + s.mz * s.mz;
  float pressure = 0.4f * (s.energy - 0.5f * squared / s.density);
  float speed = (s.mx * face.nx + s.my * face.ny + s.mz * face.nz) / s.density;
  sum->density += 0.5f * speed * s.density;
  sum->mx += 0.5f * (speed * s.mx + pressure * face.nx);
  sum->my += 0.5f * (speed * s.my + pressure * face.ny);
  sum->mz += 0.5f * (speed * s.mz + pressure * face.nz);
  sum->energy += 0.5f * speed * (s.energy + pressure);
  return fabsf(speed) + sqrtf(1.4f * pressure / s.density);
}

extern "C" __global__ void euler_flux(State *fluxes, const State *states, const Face *faces,
                                      int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  State own = states[i], sum = {0.0f, 0.0f, 0.0f, 0.0f, 0.0f};
  for (int k = 0; k < 4; k++) {
    Face face = faces[4 * i + k];
    State other = own;
    if (face.neighbour >= 0) other = states[face.neighbour];
    float fastest = add_flux(&sum, own, face);
    float damping = 0.5f * fmaxf(fastest, add_flux(&sum, other, face));
    sum.density += damping * (own.density - other.density);
    sum.mx += damping * (own.mx - other.mx);
    sum.my += damping * (own.my - other.my);
    sum.mz += damping * (own.mz - other.mz);
    sum.energy += damping * (own.energy - other.energy);
  }
  fluxes[i] = sum;
}
