fusewright_layer(assist USES support jobs)
file(GLOB guide_files CONFIGURE_DEPENDS corpus/guide/*.md)
fusewright_embed(fusewright_assist guide_files BASE ${CMAKE_CURRENT_SOURCE_DIR}/corpus/guide FILES ${guide_files})
