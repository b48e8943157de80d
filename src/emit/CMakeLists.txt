fusewright_layer(emit USES schedule plan)
file(GLOB headers CONFIGURE_DEPENDS device/* */device/*)
fusewright_embed(fusewright_emit kernel_headers BASE ${CMAKE_CURRENT_SOURCE_DIR} FILES ${headers})
