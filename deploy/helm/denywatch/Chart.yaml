apiVersion: v2
name: denywatch
description: Counts the 403s in Kubernetes audit events, and shows the recurring ones across a fleet
type: application
version: 0.1.0
appVersion: "0.1.0"
