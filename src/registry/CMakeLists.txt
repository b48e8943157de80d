fusewright_layer(registry USES support)
