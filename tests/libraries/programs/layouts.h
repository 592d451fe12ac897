// Holds under AMD's headers and ours. The entry points write these structures by these offsets.
#include <stddef.h>

#define LAYOUT(type, size, alignment) static_assert(sizeof(type) == size && alignof(type) == alignment)
#define AT(type, member, offset) static_assert(offsetof(type, member) == offset)

LAYOUT(miopenConvAlgoPerf_t, 16, 8);
AT(miopenConvAlgoPerf_t, fwd_algo, 0);
AT(miopenConvAlgoPerf_t, time, 4);
AT(miopenConvAlgoPerf_t, memory, 8);

LAYOUT(miopenConvSolution_t, 32, 8);
AT(miopenConvSolution_t, time, 0);
AT(miopenConvSolution_t, workspace_size, 8);
AT(miopenConvSolution_t, solution_id, 16);
AT(miopenConvSolution_t, algorithm, 24);

LAYOUT(rocblas_half, 2, 2);
LAYOUT(rocblas_bfloat16, 2, 2);
LAYOUT(rocblas_float_complex, 8, 4);
LAYOUT(rocblas_double_complex, 16, 8);
LAYOUT(hipblasHalf, 2, 2);
LAYOUT(hipblasBfloat16, 2, 2);
