# A pipeline may use any layer below it.
get_property(lower_layers GLOBAL PROPERTY FUSEWRIGHT_LIBRARIES)
fusewright_layer(pipeline)
target_link_libraries(fusewright_pipeline PUBLIC ${lower_layers})
