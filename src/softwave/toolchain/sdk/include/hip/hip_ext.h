// AMD's own ways to launch a kernel, declared by softwave.
#ifndef HIP_INCLUDE_HIP_HIP_EXT_H
#define HIP_INCLUDE_HIP_HIP_EXT_H
#include <hip/hip_runtime.h>

#include <tuple>
#include <type_traits>

extern "C" {

// These two take the grid's size in threads, not in blocks.
hipError_t hipExtModuleLaunchKernel(hipFunction_t function, uint32_t gridX, uint32_t gridY,
                                    uint32_t gridZ, uint32_t blockX, uint32_t blockY,
                                    uint32_t blockZ, size_t sharedBytes, hipStream_t stream,
                                    void** arguments, void** extra, hipEvent_t start = nullptr,
                                    hipEvent_t stop = nullptr, uint32_t flags = 0);
[[deprecated("call hipExtModuleLaunchKernel")]] hipError_t hipHccModuleLaunchKernel(
    hipFunction_t function, uint32_t gridX, uint32_t gridY, uint32_t gridZ, uint32_t blockX,
    uint32_t blockY, uint32_t blockZ, size_t sharedBytes, hipStream_t stream, void** arguments,
    void** extra, hipEvent_t start = nullptr, hipEvent_t stop = nullptr);

hipError_t hipExtLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                              size_t sharedBytes, hipStream_t stream, hipEvent_t start,
                              hipEvent_t stop, int flags);
}

template <typename... Arguments, typename Kernel = void (*)(Arguments...)>
inline void hipExtLaunchKernelGGL(Kernel kernel, const dim3& grid, const dim3& block,
                                  uint32_t sharedBytes, hipStream_t stream, hipEvent_t start,
                                  hipEvent_t stop, uint32_t flags, Arguments... arguments) {
  const auto converted = validateArgsCountType(kernel, std::tuple<Arguments...>(arguments...));
  void* addresses[sizeof...(Arguments) + 1];
  pArgs<0>(converted, addresses);
  (void)hipExtLaunchKernel(reinterpret_cast<void*>(kernel), grid, block, addresses, sharedBytes,
                           stream, start, stop, int(flags));
}
#endif
