# Settings for the Compose fleet. docs/reference.md lists them all.
systems: [volumes, gateway, tenants, etcd, routing]

# namespaces: [shop, billing]
# gateway:
#   controllers: [example.com/edge]
# etcd:
#   clusters:
#     - {name: main, endpoints: ["http://etcd-0.example:2379"]}
