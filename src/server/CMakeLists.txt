fusewright_layer(server USES commands)
fusewright_embed(fusewright_server server_files BASE ${CMAKE_CURRENT_SOURCE_DIR} FILES ${CMAKE_CURRENT_SOURCE_DIR}/openapi.json)
