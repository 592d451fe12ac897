// Settings that HIP 6.2's headers need in order to behave like ROCm 7's.
#pragma once

#if !defined(HIP_ENABLE_WARP_SYNC_BUILTINS) && !defined(HIP_DISABLE_WARP_SYNC_BUILTINS)
#define HIP_ENABLE_WARP_SYNC_BUILTINS 1
#endif
