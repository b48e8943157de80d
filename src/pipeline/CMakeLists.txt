# A pipeline may use any layer below it.
get_property(lower_layers GLOBAL PROPERTY FUSEWRIGHT_LIBRARIES)
fusewright_layer(pipeline)
target_link_libraries(fusewright_pipeline PUBLIC ${lower_layers})
file(GLOB template_files CONFIGURE_DEPENDS definition/templates/*)
fusewright_embed(fusewright_pipeline definition_template_files
                 BASE ${CMAKE_CURRENT_SOURCE_DIR}/definition/templates FILES ${template_files})
