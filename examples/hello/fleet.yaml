# This bundle needs no running pod to be ready, so it also suits a cluster without nodes.
defaultNamespace: pinnace-hello
