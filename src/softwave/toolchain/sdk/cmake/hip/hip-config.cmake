# find_package(hip): hip::host for code that calls the runtime, hip::device for code with kernels.
get_filename_component(HIP_PACKAGE_PREFIX_DIR "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

set(HIP_PLATFORM amd)
set(HIP_COMPILER clang)
set(HIP_RUNTIME rocclr)
set(HIP_VERSION "@HIP_VERSION@")
set(HIP_CLANG_ROOT "${HIP_PACKAGE_PREFIX_DIR}/llvm")
set(hip_LIB_INSTALL_DIR "${HIP_PACKAGE_PREFIX_DIR}/lib")
set(hip_BIN_INSTALL_DIR "${HIP_PACKAGE_PREFIX_DIR}/bin")
set(hip_INCLUDE_DIR "${HIP_PACKAGE_PREFIX_DIR}/include")
set(hip_INCLUDE_DIRS "${hip_INCLUDE_DIR}")
set(hip_HIPCC_EXECUTABLE "${hip_BIN_INSTALL_DIR}/hipcc")
set(hip_HIPCONFIG_EXECUTABLE "${hip_BIN_INSTALL_DIR}/hipconfig")
set(hip_LIBRARIES hip::host hip::device)
set(hip_LIBRARY ${hip_LIBRARIES})
foreach(_hip_name LIB_INSTALL_DIR BIN_INSTALL_DIR INCLUDE_DIR INCLUDE_DIRS HIPCC_EXECUTABLE
                  HIPCONFIG_EXECUTABLE LIBRARIES LIBRARY)
  set(HIP_${_hip_name} "${hip_${_hip_name}}")
endforeach()
if(NOT DEFINED ROCM_PATH)
  set(ROCM_PATH "${HIP_PACKAGE_PREFIX_DIR}")
endif()

set(GPU_TARGETS "${AMDGPU_TARGETS}" CACHE STRING "GPU targets; empty means the simulated GPU")

if(NOT TARGET hip::amdhip64)
  add_library(hip::amdhip64 SHARED IMPORTED)
  set_target_properties(hip::amdhip64 PROPERTIES
    IMPORTED_LOCATION "${hip_LIB_INSTALL_DIR}/libamdhip64.so"
    INTERFACE_INCLUDE_DIRECTORIES "${hip_INCLUDE_DIR}"
    INTERFACE_COMPILE_DEFINITIONS __HIP_PLATFORM_AMD__=1)

  add_library(hip::host INTERFACE IMPORTED)
  set_property(TARGET hip::host PROPERTY INTERFACE_LINK_LIBRARIES hip::amdhip64)

  add_library(hip::device INTERFACE IMPORTED)
  set_property(TARGET hip::device PROPERTY INTERFACE_LINK_LIBRARIES hip::host)
  set_property(TARGET hip::device PROPERTY INTERFACE_COMPILE_OPTIONS
    "$<$<COMPILE_LANGUAGE:CXX>:SHELL:-x hip>")
  foreach(_hip_target IN LISTS GPU_TARGETS)
    set_property(TARGET hip::device APPEND PROPERTY INTERFACE_COMPILE_OPTIONS
      "$<$<COMPILE_LANGUAGE:CXX>:--offload-arch=${_hip_target}>")
  endforeach()
endif()

include("${CMAKE_CURRENT_LIST_DIR}/../hiprtc/hiprtc-config.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/../hsa-runtime64/hsa-runtime64-config.cmake")
