// Markers that ROCm still accepts, and ignores.
#pragma once
#define HIP_BEGIN_MARKER(name, group)
#define HIP_END_MARKER()
#define HIP_SCOPED_MARKER(name, group)
