fusewright_layer(plan USES base)
