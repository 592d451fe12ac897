// A Boris step for charged particles in uniform electric and magnetic fields along z.
struct Particle {
  float x, y, z, vx, vy, vz;
  float mass;
  short charge;
  unsigned char species, alive;
};

struct Phase {
  float x, y, z, vx, vy, vz;
};

extern "C" __global__ void particle_push(Phase *next, const Particle *particles, float electric,
                                         float magnetic, float dt, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  Particle p = particles[i];
  if (!p.alive) return;
  float kick = 0.5f * dt * p.charge / p.mass;
  float t = kick * magnetic, s = 2.0f * t / (1.0f + t * t);
  float ux = p.vx + p.vy * t, uy = p.vy - p.vx * t;
  Phase out;
  out.vx = p.vx + uy * s;
  out.vy = p.vy - ux * s;
  out.vz = p.vz + 2.0f * kick * electric;
  out.x = p.x + dt * out.vx;
  out.y = p.y + dt * out.vy;
  out.z = p.z + dt * out.vz;
  next[i] = out;
}
