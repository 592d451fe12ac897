// Constants, types and calls of the ROCm 7 runtime that the 6.2 headers lack.
#pragma once

#define hipDeviceAttributePciDomainId hipDeviceAttributePciDomainID
#define hipEventRecordDefault 0
#define hipEventRecordExternal 1
#define hipEventWaitDefault 0
#define hipEventWaitExternal 1
#define hipEnableDefault 0
#define hipEnableLegacyStream 1
#define hipEnablePerThreadDefaultStream 2
#define hipHostAllocDefault hipHostMallocDefault
#define hipHostAllocPortable hipHostMallocPortable
#define hipHostAllocMapped hipHostMallocMapped
#define hipHostAllocWriteCombined hipHostMallocWriteCombined
#define hipHostMallocUncached 0x10000000
#define hipHostAllocUncached hipHostMallocUncached
#define hipExtHostRegisterUncached 0x80000000
#define hipStreamAttrID hipLaunchAttributeID
#define hipStreamAttrValue hipLaunchAttributeValue
#define hipStreamAttributeAccessPolicyWindow hipLaunchAttributeAccessPolicyWindow
#define hipStreamAttributePriority hipLaunchAttributePriority
#define hipStreamAttributeSynchronizationPolicy hipLaunchAttributeSynchronizationPolicy
#define hipDrvLaunchAttribute hipLaunchAttribute
#define hipDrvLaunchAttributeCooperative hipLaunchAttributeCooperative
#define hipDrvLaunchAttributeID hipLaunchAttributeID
#define hipDrvLaunchAttributeValue hipLaunchAttributeValue

typedef struct ihipKernel_t* hipKernel_t;
typedef struct ihipLibrary_t* hipLibrary_t;
typedef struct ihipLinkState_t* hipLinkState_t;

typedef enum hipDriverEntryPointQueryResult {
  hipDriverEntryPointSuccess,
  hipDriverEntryPointSymbolNotFound,
  hipDriverEntryPointVersionNotSufficent
} hipDriverEntryPointQueryResult;

typedef enum hipJitInputType {
  hipJitInputCubin,
  hipJitInputPtx,
  hipJitInputFatBinary,
  hipJitInputObject,
  hipJitInputLibrary,
  hipJitInputNvvm,
  hipJitInputLLVMBitcode = 100,
  hipJitInputLLVMBundledBitcode,
  hipJitInputLLVMArchivesOfBundledBitcode,
  hipJitInputSpirv
} hipJitInputType;

typedef enum hipLibraryOption_e {
  hipLibraryHostUniversalFunctionAndDataTable,
  hipLibraryBinaryIsPreserved
} hipLibraryOption;

typedef enum hipMemcpySrcAccessOrder {
  hipMemcpySrcAccessOrderInvalid,
  hipMemcpySrcAccessOrderStream,
  hipMemcpySrcAccessOrderDuringApiCall,
  hipMemcpySrcAccessOrderAny
} hipMemcpySrcAccessOrder;

typedef enum hipMemcpyFlags {
  hipMemcpyFlagDefault,
  hipMemcpyFlagPreferOverlapWithCompute
} hipMemcpyFlags;

typedef struct hipMemcpyAttributes {
  hipMemcpySrcAccessOrder srcAccessOrder;
  hipMemLocation srcLocHint, dstLocHint;
  unsigned flags;
} hipMemcpyAttributes;

typedef struct hipMemcpy3DPeerParms {
  hipArray_t srcArray;
  hipPos srcPos;
  hipPitchedPtr srcPtr;
  int srcDevice;
  hipArray_t dstArray;
  hipPos dstPos;
  hipPitchedPtr dstPtr;
  int dstDevice;
  hipExtent extent;
} hipMemcpy3DPeerParms;

typedef struct hipLaunchAttribute_st {
  hipLaunchAttributeID id;
  union {
    hipLaunchAttributeValue val, value;
  };
} hipLaunchAttribute;

typedef struct hipLaunchConfig_st {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  hipStream_t stream;
  hipLaunchAttribute* attrs;
  unsigned numAttrs;
} hipLaunchConfig_t;

typedef struct HIP_LAUNCH_CONFIG_st {
  unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes;
  hipStream_t hStream;
  hipLaunchAttribute* attrs;
  unsigned numAttrs;
} HIP_LAUNCH_CONFIG;

#ifdef __cplusplus
extern "C" {
#endif

hipError_t hipLaunchKernelExC(const hipLaunchConfig_t* config, const void* kernel, void** args);
hipError_t hipDrvLaunchKernelEx(const HIP_LAUNCH_CONFIG* config, hipFunction_t function,
                                void** args, void** extra);
hipError_t hipEventRecordWithFlags(hipEvent_t event, hipStream_t stream __dparm(0),
                                   unsigned flags __dparm(0));
hipError_t hipStreamGetId(hipStream_t stream, unsigned long long* id);
hipError_t hipStreamGetAttribute(hipStream_t stream, hipLaunchAttributeID attribute,
                                 hipLaunchAttributeValue* value);
hipError_t hipStreamSetAttribute(hipStream_t stream, hipLaunchAttributeID attribute,
                                 const hipLaunchAttributeValue* value);
hipError_t hipStreamCopyAttributes(hipStream_t to, hipStream_t from);
hipError_t hipOccupancyAvailableDynamicSMemPerBlock(size_t* bytes, const void* kernel, int blocks,
                                                    int blockSize);
hipError_t hipDeviceGetTexture1DLinearMaxWidth(size_t* width, const hipChannelFormatDesc* format,
                                               int device);
hipError_t hipGetDriverEntryPoint(const char* symbol, void** function, unsigned long long flags,
                                  hipDriverEntryPointQueryResult* status);

hipError_t hipMemAdvise_v2(const void* pointer, size_t size, hipMemoryAdvise advice,
                           hipMemLocation location);
hipError_t hipMemPrefetchAsync_v2(const void* pointer, size_t size, hipMemLocation location,
                                  unsigned flags, hipStream_t stream __dparm(0));
hipError_t hipMemcpy3DPeer(hipMemcpy3DPeerParms* copy);
hipError_t hipMemcpy3DPeerAsync(hipMemcpy3DPeerParms* copy, hipStream_t stream __dparm(0));
hipError_t hipMemcpyBatchAsync(void** destinations, void** sources, size_t* sizes, size_t count,
                               hipMemcpyAttributes* attributes, size_t* firstCopies,
                               size_t attributeCount, size_t* failed,
                               hipStream_t stream __dparm(0));
hipError_t hipMemsetD2D8(hipDeviceptr_t to, size_t pitch, unsigned char value, size_t width,
                         size_t height);
hipError_t hipMemsetD2D16(hipDeviceptr_t to, size_t pitch, unsigned short value, size_t width,
                          size_t height);
hipError_t hipMemsetD2D32(hipDeviceptr_t to, size_t pitch, unsigned value, size_t width,
                          size_t height);
hipError_t hipMemsetD2D8Async(hipDeviceptr_t to, size_t pitch, unsigned char value, size_t width,
                              size_t height, hipStream_t stream __dparm(0));
hipError_t hipMemsetD2D16Async(hipDeviceptr_t to, size_t pitch, unsigned short value, size_t width,
                               size_t height, hipStream_t stream __dparm(0));
hipError_t hipMemsetD2D32Async(hipDeviceptr_t to, size_t pitch, unsigned value, size_t width,
                               size_t height, hipStream_t stream __dparm(0));

hipError_t hipModuleLoadFatBinary(hipModule_t* module, const void* image);
hipError_t hipModuleGetFunctionCount(unsigned* count, hipModule_t module);
hipError_t hipLibraryLoadData(hipLibrary_t* library, const void* image, hipJitOption* jitOptions,
                              void** jitValues, unsigned jitCount, hipLibraryOption* options,
                              void** values, unsigned count);
hipError_t hipLibraryLoadFromFile(hipLibrary_t* library, const char* path, hipJitOption* jitOptions,
                                  void** jitValues, unsigned jitCount, hipLibraryOption* options,
                                  void** values, unsigned count);
hipError_t hipLibraryUnload(hipLibrary_t library);
hipError_t hipLibraryGetKernel(hipKernel_t* kernel, hipLibrary_t library, const char* name);
hipError_t hipLibraryGetKernelCount(unsigned* count, hipLibrary_t library);
hipError_t hipLibraryEnumerateKernels(hipKernel_t* kernels, unsigned count, hipLibrary_t library);
hipError_t hipKernelGetLibrary(hipLibrary_t* library, hipKernel_t kernel);
hipError_t hipKernelGetName(const char** name, hipKernel_t kernel);
hipError_t hipLinkCreate(unsigned count, hipJitOption* options, void** values,
                         hipLinkState_t* state);
hipError_t hipLinkAddData(hipLinkState_t state, hipJitInputType type, void* data, size_t size,
                          const char* name, unsigned count, hipJitOption* options, void** values);
hipError_t hipLinkAddFile(hipLinkState_t state, hipJitInputType type, const char* path,
                          unsigned count, hipJitOption* options, void** values);
hipError_t hipLinkComplete(hipLinkState_t state, void** image, size_t* size);
hipError_t hipLinkDestroy(hipLinkState_t state);

hipError_t hipGraphExecGetFlags(hipGraphExec_t executable, unsigned long long* flags);
hipError_t hipGraphNodeSetParams(hipGraphNode_t node, hipGraphNodeParams* parameters);
hipError_t hipGraphExecNodeSetParams(hipGraphExec_t executable, hipGraphNode_t node,
                                     hipGraphNodeParams* parameters);

#ifdef __cplusplus
}

#ifndef __HIP_DISABLE_CPP_FUNCTIONS__
template <class T>
inline hipError_t hipHostAlloc(T** pointer, size_t size, unsigned flags = hipHostAllocDefault) {
  return hipHostAlloc(reinterpret_cast<void**>(pointer), size, flags);
}

template <class T>
inline hipError_t hipMallocPitch(T** pointer, size_t* pitch, size_t width, size_t height) {
  return hipMallocPitch(reinterpret_cast<void**>(pointer), pitch, width, height);
}
#endif

namespace __softwave {
template <class... Parameters> struct extended_launch {
  static hipError_t call(const hipLaunchConfig_t* config, void* kernel, Parameters... values) {
    void* args[] = {const_cast<void*>(static_cast<const void*>(&values))..., nullptr};
    return hipLaunchKernelExC(config, kernel, args);
  }
};
}  // namespace __softwave

template <class... Parameters, class... Arguments>
inline hipError_t hipLaunchKernelEx(const hipLaunchConfig_t* config, void (*kernel)(Parameters...),
                                    Arguments&&... arguments) {
  return __softwave::extended_launch<Parameters...>::call(config, reinterpret_cast<void*>(kernel),
                                                          static_cast<Arguments&&>(arguments)...);
}
#endif
