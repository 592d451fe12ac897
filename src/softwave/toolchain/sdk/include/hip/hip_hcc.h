#pragma once
#warning "Include hip/hip_ext.h in place of hip/hip_hcc.h."
#include <hip/hip_ext.h>
