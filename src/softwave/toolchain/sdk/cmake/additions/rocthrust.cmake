if(_rocm_is_new)
  add_library(roc::hipstdpar INTERFACE IMPORTED)
  set_target_properties(roc::hipstdpar PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_rocm_prefix}/include"
    INTERFACE_LINK_LIBRARIES roc::rocthrust)
endif()
