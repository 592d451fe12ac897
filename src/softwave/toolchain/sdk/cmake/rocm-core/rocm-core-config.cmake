get_filename_component(ROCM_PATH "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
foreach(_rocm_name rocm_core ROCM_CORE)
  set(${_rocm_name}_INCLUDE_DIR "${ROCM_PATH}/include")
  set(${_rocm_name}_LIB_DIR "${ROCM_PATH}/lib")
endforeach()

if(NOT TARGET rocm-core)
  add_library(rocm-core INTERFACE IMPORTED)
  set_property(TARGET rocm-core PROPERTY INTERFACE_INCLUDE_DIRECTORIES "${ROCM_PATH}/include")
  if(EXISTS "${ROCM_PATH}/lib/librocm-core.so")
    set_property(TARGET rocm-core
      PROPERTY INTERFACE_LINK_LIBRARIES "${ROCM_PATH}/lib/librocm-core.so")
  endif()
endif()
