fusewright_require_header(yaml.h)
fusewright_static_library(yaml yaml)
fusewright_layer(judge USES measure profile LIBRARIES deps::yaml)
file(GLOB_RECURSE template_files CONFIGURE_DEPENDS templates/*)
fusewright_embed(fusewright_judge kernel_template_files BASE ${CMAKE_CURRENT_SOURCE_DIR}/templates
                 FILES ${template_files})
