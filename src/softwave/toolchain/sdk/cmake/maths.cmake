# Every maths library's package.
include(CMakeFindDependencyMacro)
find_dependency(hip CONFIG HINTS "${CMAKE_CURRENT_LIST_DIR}/../hip")

get_filename_component(_@PACKAGE@_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
string(TOUPPER @PACKAGE@ _@PACKAGE@_capitals)
foreach(_name @PACKAGE@ ${_@PACKAGE@_capitals})
  set(${_name}_INCLUDE_DIR "${_@PACKAGE@_prefix}/include")
  set(${_name}_INCLUDE_DIRS "${_@PACKAGE@_prefix}/include")
  set(${_name}_LIBRARY @TARGET@)
  set(${_name}_LIBRARIES @TARGET@)
endforeach()

if(NOT TARGET @TARGET@)
  add_library(@TARGET@ SHARED IMPORTED)
  set_target_properties(@TARGET@ PROPERTIES
    IMPORTED_LOCATION "${_@PACKAGE@_prefix}/lib/lib@LIBRARY@.so"
    INTERFACE_LINK_LIBRARIES hip::host)
endif()
