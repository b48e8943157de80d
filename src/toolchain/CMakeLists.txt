fusewright_layer(toolchain USES support plan)
