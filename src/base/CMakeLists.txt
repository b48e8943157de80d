fusewright_layer(base)
target_link_libraries(fusewright_base PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS FUSEWRIGHT_VERSION="${PROJECT_VERSION}")
