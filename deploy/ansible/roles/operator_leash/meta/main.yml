galaxy_info:
  author: The Operator Leash authors
  description: Installs ro-menu and the guard of key-window on Debian and Ubuntu servers
  license: MIT OR Apache-2.0
  min_ansible_version: "2.14"
dependencies: []
