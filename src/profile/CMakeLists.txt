fusewright_layer(profile USES support)
