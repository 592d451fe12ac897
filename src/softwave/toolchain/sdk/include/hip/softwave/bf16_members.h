// Members of __hip_bfloat16 that ROCm 7 adds.
#ifdef __HIP__
__BF16_HOST_DEVICE__ __hip_bfloat16(__bf16 value) : __x(__builtin_bit_cast(unsigned short, value)) {}
__BF16_HOST_DEVICE__ operator __bf16() const { return __builtin_bit_cast(__bf16, __x); }
#endif
