// hiprtc's prelude names this file, as it also serves AMD's own headers.
#include <hip/amd_detail/amd_hip_cooperative_groups.h>
