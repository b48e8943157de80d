# The folders of src/, lowest first. Each may include only those before it; scripts/lint checks that.
set(FUSEWRIGHT_LAYERS
    base plan driver runtime support ir import passes schedule emit toolchain measure tune package
    profile judge pipeline registry jobs assist commands server mcp cli)

# Compiles each folder's files as one, since most of the time goes to the headers that they share.
function(fusewright_join_folders target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${FUSEWRIGHT_JOIN_FOLDERS} UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# fusewright_layer(NAME [USES layer...] [LIBRARIES target...] [EXCLUDE regex])
# builds every .cpp file under the current folder into the static library fusewright_NAME.
function(fusewright_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "EXCLUDE" "USES;LIBRARIES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  if(arg_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX "${arg_EXCLUDE}")
  endif()
  list(TRANSFORM arg_USES PREPEND fusewright_)
  add_library(fusewright_${name} STATIC ${sources})
  fusewright_join_folders(fusewright_${name} ${sources})
  target_include_directories(fusewright_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(fusewright_${name} PUBLIC ${arg_USES} PRIVATE ${arg_LIBRARIES})
  set_property(GLOBAL APPEND PROPERTY FUSEWRIGHT_LIBRARIES fusewright_${name})
endfunction()
