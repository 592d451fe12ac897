if(_rocm_is_new)
  set_property(TARGET roc::rocrand APPEND
    PROPERTY INTERFACE_INCLUDE_DIRECTORIES "${_rocm_prefix}/include/rocrand")
endif()
