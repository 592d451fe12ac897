# CMake loads this for enable_language(HIP), and links every HIP target to hip-lang::device.
get_filename_component(_hip_lang_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

set(HIP_COMPILER clang)
set(HIP_RUNTIME rocclr)

if(NOT TARGET hip-lang::device)
  add_library(hip-lang::amdhip64 SHARED IMPORTED)
  set_target_properties(hip-lang::amdhip64 PROPERTIES
    IMPORTED_LOCATION "${_hip_lang_prefix}/lib/libamdhip64.so"
    INTERFACE_INCLUDE_DIRECTORIES "${_hip_lang_prefix}/include"
    INTERFACE_COMPILE_DEFINITIONS "$<$<COMPILE_LANGUAGE:HIP>:__HIP_ROCclr__=1>")

  add_library(hip-lang::host INTERFACE IMPORTED)
  set_property(TARGET hip-lang::host PROPERTY INTERFACE_LINK_LIBRARIES hip-lang::amdhip64)

  add_library(hip-lang::device INTERFACE IMPORTED)
  set_property(TARGET hip-lang::device PROPERTY INTERFACE_LINK_LIBRARIES hip-lang::host)
  set_property(TARGET hip-lang::device
    PROPERTY INTERFACE_LINK_OPTIONS "$<$<LINK_LANGUAGE:HIP>:--hip-link>")
endif()

set(_CMAKE_HIP_DEVICE_RUNTIME_TARGET hip-lang::device)
