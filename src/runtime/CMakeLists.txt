fusewright_layer(runtime USES plan driver)
