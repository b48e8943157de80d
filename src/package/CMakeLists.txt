fusewright_layer(package USES import plan toolchain LIBRARIES deps::archive)
file(GLOB support_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/fusewright/_module/*.py)
fusewright_embed(fusewright_package module_support_files BASE ${PROJECT_SOURCE_DIR}/python/fusewright/_module
                 FILES ${support_files})
