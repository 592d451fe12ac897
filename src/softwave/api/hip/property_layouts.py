"""The two layouts of hipDeviceProp_t, and the property behind each hipDeviceAttribute_t."""

from softwave.abi.structures import Structure, fields


class hipDeviceProp_tR0600(Structure):
    _fields_ = fields("""
        char name[256], uuid[16], luid[8];
        unsigned luidDeviceNodeMask;
        size_t totalGlobalMem, sharedMemPerBlock;
        int regsPerBlock, warpSize;
        size_t memPitch;
        int maxThreadsPerBlock, maxThreadsDim[3], maxGridSize[3], clockRate;
        size_t totalConstMem;
        int major, minor;
        size_t textureAlignment, texturePitchAlignment;
        int deviceOverlap, multiProcessorCount, kernelExecTimeoutEnabled, integrated,
            canMapHostMemory, computeMode, maxTexture1D, maxTexture1DMipmap, maxTexture1DLinear,
            maxTexture2D[2], maxTexture2DMipmap[2], maxTexture2DLinear[3], maxTexture2DGather[2],
            maxTexture3D[3], maxTexture3DAlt[3], maxTextureCubemap, maxTexture1DLayered[2],
            maxTexture2DLayered[3], maxTextureCubemapLayered[2], maxSurface1D, maxSurface2D[2],
            maxSurface3D[3], maxSurface1DLayered[2], maxSurface2DLayered[3], maxSurfaceCubemap,
            maxSurfaceCubemapLayered[2];
        size_t surfaceAlignment;
        int concurrentKernels, ECCEnabled, pciBusID, pciDeviceID, pciDomainID, tccDriver,
            asyncEngineCount, unifiedAddressing, memoryClockRate, memoryBusWidth, l2CacheSize,
            persistingL2CacheMaxSize, maxThreadsPerMultiProcessor, streamPrioritiesSupported,
            globalL1CacheSupported, localL1CacheSupported;
        size_t sharedMemPerMultiprocessor;
        int regsPerMultiprocessor, managedMemory, isMultiGpuBoard, multiGpuBoardGroupID,
            hostNativeAtomicSupported, singleToDoublePrecisionPerfRatio, pageableMemoryAccess,
            concurrentManagedAccess, computePreemptionSupported, canUseHostPointerForRegisteredMem,
            cooperativeLaunch, cooperativeMultiDeviceLaunch;
        size_t sharedMemPerBlockOptin;
        int pageableMemoryAccessUsesHostPageTables, directManagedMemAccessFromHost,
            maxBlocksPerMultiProcessor, accessPolicyMaxWindowSize;
        size_t reservedSharedMemPerBlock;
        int hostRegisterSupported, sparseHipArraySupported, hostRegisterReadOnlySupported,
            timelineSemaphoreInteropSupported, memoryPoolsSupported, gpuDirectRDMASupported;
        unsigned gpuDirectRDMAFlushWritesOptions;
        int gpuDirectRDMAWritesOrdering;
        unsigned memoryPoolSupportedHandleTypes;
        int deferredMappingHipArraySupported, ipcEventSupported, clusterLaunch,
            unifiedFunctionPointers, reserved[63], hipReserved[32];
        char gcnArchName[256];
        size_t maxSharedMemoryPerMultiProcessor;
        int clockInstructionRate;
        unsigned arch;
        pointer hdpMemFlushCntl, hdpRegFlushCntl;
        int cooperativeMultiDeviceUnmatchedFunc, cooperativeMultiDeviceUnmatchedGridDim,
            cooperativeMultiDeviceUnmatchedBlockDim, cooperativeMultiDeviceUnmatchedSharedMem,
            isLargeBar, asicRevision;
    """)


class hipDeviceProp_tR0000(Structure):
    """The device properties in ROCm 5's layout."""

    _fields_ = fields("""
        char name[256];
        size_t totalGlobalMem, sharedMemPerBlock;
        int regsPerBlock, warpSize, maxThreadsPerBlock, maxThreadsDim[3], maxGridSize[3], clockRate,
            memoryClockRate, memoryBusWidth;
        size_t totalConstMem;
        int major, minor, multiProcessorCount, l2CacheSize, maxThreadsPerMultiProcessor,
            computeMode, clockInstructionRate;
        unsigned arch;
        int concurrentKernels, pciDomainID, pciBusID, pciDeviceID;
        size_t maxSharedMemoryPerMultiProcessor;
        int isMultiGpuBoard, canMapHostMemory, gcnArch;
        char gcnArchName[256];
        int integrated, cooperativeLaunch, cooperativeMultiDeviceLaunch, maxTexture1DLinear,
            maxTexture1D, maxTexture2D[2], maxTexture3D[3];
        pointer hdpMemFlushCntl, hdpRegFlushCntl;
        size_t memPitch, textureAlignment, texturePitchAlignment;
        int kernelExecTimeoutEnabled, ECCEnabled, tccDriver, cooperativeMultiDeviceUnmatchedFunc,
            cooperativeMultiDeviceUnmatchedGridDim, cooperativeMultiDeviceUnmatchedBlockDim,
            cooperativeMultiDeviceUnmatchedSharedMem, isLargeBar, asicRevision, managedMemory,
            directManagedMemAccessFromHost, concurrentManagedAccess, pageableMemoryAccess,
            pageableMemoryAccessUsesHostPageTables;
    """)


# In order of value. `-` is one that ROCm refuses, `0` is always zero, and `name.1` is an element of
# an array.
_LIKE_CUDA = """
    ECCEnabled accessPolicyMaxWindowSize asyncEngineCount canMapHostMemory
    canUseHostPointerForRegisteredMem clockRate computeMode computePreemptionSupported
    concurrentKernels concurrentManagedAccess cooperativeLaunch cooperativeMultiDeviceLaunch
    deviceOverlap directManagedMemAccessFromHost globalL1CacheSupported hostNativeAtomicSupported
    integrated isMultiGpuBoard kernelExecTimeoutEnabled l2CacheSize localL1CacheSupported -
    luidDeviceNodeMask major managedMemory maxBlocksPerMultiProcessor maxThreadsDim.0
    maxThreadsDim.1 maxThreadsDim.2 maxGridSize.0 maxGridSize.1 maxGridSize.2 0 - - - - - - 0 - 0 0
    0 0 - - - - 0 0 0 - 0 - - maxThreadsPerBlock maxThreadsPerMultiProcessor memPitch
    memoryBusWidth memoryClockRate minor multiGpuBoardGroupID multiProcessorCount -
    pageableMemoryAccess pageableMemoryAccessUsesHostPageTables pciBusID pciDeviceID pciDomainID
    persistingL2CacheMaxSize regsPerBlock regsPerMultiprocessor reservedSharedMemPerBlock
    sharedMemPerBlock sharedMemPerBlockOptin sharedMemPerMultiprocessor -
    streamPrioritiesSupported surfaceAlignment - textureAlignment texturePitchAlignment
    totalConstMem totalGlobalMem unifiedAddressing - warpSize memoryPoolsSupported
    virtualMemoryManagementSupported hostRegisterSupported memoryPoolSupportedHandleTypes hostNumaId
"""
_AMD_ONLY = """
    - - maxSharedMemoryPerMultiProcessor - - 0 0
    cooperativeMultiDeviceUnmatchedFunc cooperativeMultiDeviceUnmatchedGridDim
    cooperativeMultiDeviceUnmatchedBlockDim cooperativeMultiDeviceUnmatchedSharedMem isLargeBar
    asicRevision canUseStreamWaitValue imageSupport physicalMultiProcessorCount fineGrainSupport
    wallClockRate numberOfXccs maxAvailableVgprsPerThread pciChipId
"""
NEW_IN_ROCM_7 = ("hostNumaId", "numberOfXccs", "maxAvailableVgprsPerThread", "pciChipId")
ATTRIBUTES = {
    value: name
    for first, names in ((0, _LIKE_CUDA), (10000, _AMD_ONLY))
    for value, name in enumerate(names.split(), first)
    if name != "-"
}
