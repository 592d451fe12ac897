if(_rocm_is_new AND EXISTS "${_rocm_prefix}/lib/libhipfftw.so")
  add_library(hip::hipfftw SHARED IMPORTED)
  set_target_properties(hip::hipfftw PROPERTIES
    IMPORTED_LOCATION "${_rocm_prefix}/lib/libhipfftw.so"
    INTERFACE_LINK_LIBRARIES hip::host)
endif()
