apiVersion: v2
name: a2a-gate
description: A security gateway in front of A2A agents
type: application
version: 0.2.0
appVersion: 0.2.0
