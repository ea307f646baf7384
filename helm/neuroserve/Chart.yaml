apiVersion: v2
name: neuroserve
description: Finds, outlines, measures and classifies brain tumors in MRI, over gRPC. For research use.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
