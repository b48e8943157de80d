# find_package(FusewrightEngine) gives the target Fusewright::Engine, and FusewrightEngine_FOLDER, which is
# what fusewright_engine_open() takes.
get_filename_component(FusewrightEngine_FOLDER "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
if(NOT TARGET Fusewright::Engine)
  add_library(Fusewright::Engine SHARED IMPORTED)
  set_target_properties(Fusewright::Engine PROPERTIES
    IMPORTED_LOCATION "${FusewrightEngine_FOLDER}/lib/libfusewright_engine.so"
    INTERFACE_INCLUDE_DIRECTORIES "${FusewrightEngine_FOLDER}/include")
endif()
