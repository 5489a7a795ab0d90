# A web server. It is ready once its pod runs, so it needs a cluster with a node.
defaultNamespace: pinnace-web
