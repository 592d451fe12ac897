if(_rocm_is_new)
  set_property(TARGET hip::hiprand APPEND
    PROPERTY INTERFACE_INCLUDE_DIRECTORIES "${_rocm_prefix}/include/hiprand")
endif()
