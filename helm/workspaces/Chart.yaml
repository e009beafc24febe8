apiVersion: v2
name: workspaces
description: Shared folders for people and AI agents
version: 0.1.0
appVersion: 0.1.0
# Native sidecars are on by default from here.
kubeVersion: ">=1.29.0-0"
