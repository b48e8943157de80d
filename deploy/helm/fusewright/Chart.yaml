apiVersion: v2
name: fusewright
description: Fusewright's routers and GPU workers
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
