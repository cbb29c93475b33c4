name: package-registries
type: package-registries
