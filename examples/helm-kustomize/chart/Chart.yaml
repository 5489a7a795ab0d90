apiVersion: v2
name: kiosk
version: 1.0.0
