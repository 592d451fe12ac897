# The older way in: find_package(HIP MODULE), then hip_add_executable or hip_add_library.
include("${CMAKE_CURRENT_LIST_DIR}/hip-config.cmake")
set(HIP_ROOT_DIR "${HIP_PACKAGE_PREFIX_DIR}" CACHE PATH "Where HIP is installed")
set(HIP_VERSION_STRING "${HIP_VERSION}")
string(REPLACE "." ";" _hip_version_parts "${HIP_VERSION}")
list(GET _hip_version_parts 0 HIP_VERSION_MAJOR)
list(GET _hip_version_parts 1 HIP_VERSION_MINOR)
list(GET _hip_version_parts 2 HIP_VERSION_PATCH)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(HIP REQUIRED_VARS HIP_HIPCC_EXECUTABLE VERSION_VAR HIP_VERSION)

# Replaces each HIP source among the arguments by an object that hipcc compiles.
function(_hip_compile_sources target result)
  cmake_parse_arguments(arg "" "" "HIPCC_OPTIONS;CLANG_OPTIONS;HCC_OPTIONS;NVCC_OPTIONS" ${ARGN})
  string(TOUPPER "${CMAKE_BUILD_TYPE}" config)
  string(REPLACE ";" " " flags
    "${HIP_HIPCC_FLAGS};${HIP_HIPCC_FLAGS_${config}};${HIP_CLANG_FLAGS};${arg_HIPCC_OPTIONS};${arg_CLANG_OPTIONS}")
  separate_arguments(flags UNIX_COMMAND "${flags}")
  set(includes "$<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>")
  set(definitions "$<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>")
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${target}.dir")
  set(items)
  foreach(item IN LISTS arg_UNPARSED_ARGUMENTS)
    get_source_file_property(is_hip "${item}" HIP_SOURCE_PROPERTY_FORMAT)
    if(is_hip OR item MATCHES "\\.(cu|hip)$")
      get_filename_component(source "${item}" ABSOLUTE)
      string(MAKE_C_IDENTIFIER "${item}" name)
      set(item "${folder}/${name}.o")
      set(depfile)
      if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.20)
        set(depfile DEPFILE "${item}.d")
      endif()
      add_custom_command(OUTPUT "${item}" DEPENDS "${source}" ${depfile}
        COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
        COMMAND "${HIP_HIPCC_EXECUTABLE}" -c -fPIC -MD -MF "${item}.d" ${flags}
          "$<$<BOOL:${includes}>:-I$<JOIN:${includes},;-I>>"
          "$<$<BOOL:${definitions}>:-D$<JOIN:${definitions},;-D>>"
          -x hip "${source}" -o "${item}"
        COMMAND_EXPAND_LISTS VERBATIM)
    endif()
    list(APPEND items "${item}")
  endforeach()
  set(${result} "${items}" PARENT_SCOPE)
endfunction()

# Sets the property itself: target_link_libraries would tie the project to one of its two forms.
function(_hip_link_runtime target)
  set_property(TARGET ${target} PROPERTY LINKER_LANGUAGE CXX)
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES hip::host)
  set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES hip::host)
endfunction()

function(hip_add_executable target)
  _hip_compile_sources(${target} items ${ARGN})
  add_executable(${target} ${items})
  _hip_link_runtime(${target})
endfunction()

function(hip_add_library target)
  _hip_compile_sources(${target} items ${ARGN})
  add_library(${target} ${items})
  _hip_link_runtime(${target})
endfunction()

macro(hip_include_directories)
  include_directories(${ARGN})
endmacro()
