// The built-ins need no hidden arguments, which an HSA program would have to fill in.
extern "C" __global__ void add(int *values, int amount) {
  values[__builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x()] += amount;
}
