fusewright_layer(driver USES base)
