# The table may name any layer below it.
get_property(lower_layers GLOBAL PROPERTY FUSEWRIGHT_LIBRARIES)
fusewright_layer(commands)
target_link_libraries(fusewright_commands PUBLIC ${lower_layers})
