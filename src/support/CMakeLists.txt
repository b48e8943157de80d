fusewright_layer(support USES base driver LIBRARIES deps::archive)
