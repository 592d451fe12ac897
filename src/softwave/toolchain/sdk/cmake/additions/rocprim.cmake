if(_rocm_is_new)
  add_library(roc::rocprim_hip INTERFACE IMPORTED)
  set_target_properties(roc::rocprim_hip PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_rocm_prefix}/include"
    INTERFACE_LINK_LIBRARIES "roc::rocprim;hip::device")
endif()
foreach(_rocm_name rocprim_LIBRARY rocprim_LIBRARIES ROCPRIM_LIBRARY ROCPRIM_LIBRARIES)
  list(APPEND ${_rocm_name} roc::rocprim_hip)
endforeach()
