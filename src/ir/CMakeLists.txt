fusewright_layer(ir USES base)
