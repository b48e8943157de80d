fusewright_layer(mcp USES assist)
