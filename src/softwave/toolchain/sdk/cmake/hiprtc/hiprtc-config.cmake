get_filename_component(_hiprtc_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(hiprtc_INCLUDE_DIR "${_hiprtc_prefix}/include")
set(hiprtc_INCLUDE_DIRS "${hiprtc_INCLUDE_DIR}")
set(hiprtc_LIBRARIES hiprtc::hiprtc)

if(NOT TARGET hiprtc::hiprtc)
  add_library(hiprtc::hiprtc SHARED IMPORTED)
  set_target_properties(hiprtc::hiprtc PROPERTIES
    IMPORTED_LOCATION "${_hiprtc_prefix}/lib/libhiprtc.so"
    INTERFACE_INCLUDE_DIRECTORIES "${hiprtc_INCLUDE_DIR}"
    INTERFACE_COMPILE_DEFINITIONS __HIP_PLATFORM_AMD__
    INTERFACE_LINK_LIBRARIES dl)
endif()
