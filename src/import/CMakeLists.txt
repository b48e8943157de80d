fusewright_layer(import USES ir support)
