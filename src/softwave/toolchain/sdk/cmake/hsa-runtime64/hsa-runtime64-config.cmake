get_filename_component(_hsa_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET hsa-runtime64::hsa-runtime64)
  add_library(hsa-runtime64::hsa-runtime64 INTERFACE IMPORTED)
  set_property(TARGET hsa-runtime64::hsa-runtime64
    PROPERTY INTERFACE_INCLUDE_DIRECTORIES "${_hsa_prefix}/include")
  set_property(TARGET hsa-runtime64::hsa-runtime64
    PROPERTY INTERFACE_LINK_LIBRARIES "${_hsa_prefix}/lib/libhsa-runtime64.so")
endif()
