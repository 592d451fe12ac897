# Only the headers. ROCm's hip package defines this target, so projects name it without using it.
get_filename_component(_hsa_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET hsa-runtime64::hsa-runtime64)
  add_library(hsa-runtime64::hsa-runtime64 INTERFACE IMPORTED)
  set_property(TARGET hsa-runtime64::hsa-runtime64
    PROPERTY INTERFACE_INCLUDE_DIRECTORIES "${_hsa_prefix}/include")
endif()
