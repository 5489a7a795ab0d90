apiVersion: v2
name: sign
version: 1.0.0
