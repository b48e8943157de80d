fusewright_layer(tune USES emit measure runtime)
