fusewright_layer(schedule USES passes)
