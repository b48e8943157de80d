fusewright_layer(passes USES ir driver)
