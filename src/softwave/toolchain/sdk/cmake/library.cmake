# find_package(@PACKAGE@)
include(CMakeFindDependencyMacro)
foreach(_rocm_needed @NEEDS@)
  find_dependency(${_rocm_needed} CONFIG HINTS "${CMAKE_CURRENT_LIST_DIR}/../${_rocm_needed}")
endforeach()

get_filename_component(_rocm_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
string(TOUPPER @PACKAGE@ _rocm_upper)
string(TOLOWER @PACKAGE@ _rocm_lower)
foreach(_rocm_name @PACKAGE@ ${_rocm_upper} ${_rocm_lower})
  set(${_rocm_name}_INCLUDE_DIR "${_rocm_prefix}/include")
  set(${_rocm_name}_INCLUDE_DIRS "${_rocm_prefix}/include")
  set(${_rocm_name}_LIBRARY @TARGET@)
  set(${_rocm_name}_LIBRARIES @TARGET@)
endforeach()

if(TARGET @TARGET@)
  set(_rocm_is_new FALSE)
else()
  set(_rocm_is_new TRUE)
  if("@LINK_NAME@" STREQUAL "")
    add_library(@TARGET@ INTERFACE IMPORTED)
  else()
    add_library(@TARGET@ SHARED IMPORTED)
    set_target_properties(@TARGET@ PROPERTIES
      IMPORTED_CONFIGURATIONS RELEASE
      IMPORTED_LOCATION "${_rocm_prefix}/lib/lib@LINK_NAME@.so"
      IMPORTED_LOCATION_RELEASE "${_rocm_prefix}/lib/lib@LINK_NAME@.so")
  endif()
  set_target_properties(@TARGET@ PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_rocm_prefix}/include"
    INTERFACE_LINK_LIBRARIES "@LINKS@")
endif()
