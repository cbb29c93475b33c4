id: package-registries
display_name: Package registries
description: >-
  Read-only access to the registries that this machine's npm, pip, cargo, Go and Maven settings
  name, and to the public hosts in the repository's lock files.
category: other
discovery:
  package_registries: true
