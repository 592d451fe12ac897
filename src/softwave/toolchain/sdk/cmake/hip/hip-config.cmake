# find_package(hip): hip::host for code that calls the runtime, hip::device for code with kernels.
get_filename_component(HIP_PACKAGE_PREFIX_DIR "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

set(HIP_PLATFORM amd)
set(HIP_COMPILER clang)
set(HIP_RUNTIME rocclr)
set(HIP_VERSION "@VERSION@")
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

if(NOT HIP_CXX_COMPILER)
  set(HIP_CXX_COMPILER "${CMAKE_CXX_COMPILER}")
endif()

if(DEFINED AMDGPU_TARGETS AND NOT DEFINED GPU_TARGETS)
  set(GPU_TARGETS "${AMDGPU_TARGETS}")
endif()
if(NOT GPU_TARGETS)
  execute_process(COMMAND "${HIP_CLANG_ROOT}/bin/amdgpu-arch"
    OUTPUT_VARIABLE _hip_found OUTPUT_STRIP_TRAILING_WHITESPACE)
  string(REPLACE "\n" ";" _hip_found "${_hip_found}")
  set(GPU_TARGETS "${_hip_found}" CACHE STRING "The GPUs to build for, by default those found")
endif()
set(GPU_BUILD_TARGETS "${GPU_TARGETS}" CACHE STRING "What hip::device passes as --offload-arch")

include(CMakeFindDependencyMacro)
foreach(_hip_needed AMDDeviceLibs amd_comgr hsa-runtime64)
  find_dependency(${_hip_needed} CONFIG HINTS "${CMAKE_CURRENT_LIST_DIR}/../${_hip_needed}")
endforeach()
if(CMAKE_C_COMPILER_LOADED OR CMAKE_CXX_COMPILER_LOADED)
  find_dependency(Threads)
endif()

if(NOT TARGET hip::amdhip64)
  add_library(hip::amdhip64 SHARED IMPORTED)
  set_target_properties(hip::amdhip64 PROPERTIES
    IMPORTED_CONFIGURATIONS RELEASE
    IMPORTED_LOCATION "${hip_LIB_INSTALL_DIR}/libamdhip64.so"
    IMPORTED_LOCATION_RELEASE "${hip_LIB_INSTALL_DIR}/libamdhip64.so"
    INTERFACE_COMPILE_DEFINITIONS USE_PROF_API=1)

  add_library(hip::host INTERFACE IMPORTED)
  set_target_properties(hip::host PROPERTIES
    INTERFACE_LINK_LIBRARIES hip::amdhip64
    INTERFACE_COMPILE_DEFINITIONS __HIP_PLATFORM_AMD__=1)

  add_library(hip::device INTERFACE IMPORTED)
  set_target_properties(hip::device PROPERTIES
    INTERFACE_LINK_LIBRARIES hip::host
    INTERFACE_COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:CXX>:SHELL:-x hip>")
  set(_hip_link_flags --hip-link)
  foreach(_hip_target IN LISTS GPU_BUILD_TARGETS)
    set_property(TARGET hip::device APPEND PROPERTY INTERFACE_COMPILE_OPTIONS
      "$<$<COMPILE_LANGUAGE:CXX>:SHELL:--offload-arch=${_hip_target}>")
    list(APPEND _hip_link_flags --offload-arch=${_hip_target})
  endforeach()
  foreach(_hip_flag IN LISTS _hip_link_flags)
    if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.20)
      set(_hip_flag "$<$<LINK_LANGUAGE:CXX>:${_hip_flag}>")
    endif()
    set_property(TARGET hip::device APPEND PROPERTY INTERFACE_LINK_LIBRARIES "${_hip_flag}")
  endforeach()

  set_target_properties(hip::amdhip64 hip::device PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${hip_INCLUDE_DIR}"
    INTERFACE_SYSTEM_INCLUDE_DIRECTORIES "${hip_INCLUDE_DIR}")
endif()
