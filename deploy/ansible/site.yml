# An example. Each server has keys of its own, named after it as `key-window add` names them.
- name: Put the operator on its leash
  hosts: servers
  become: true
  roles:
    - role: operator_leash
      operator_leash_packages: packages
      operator_leash_from: "{{ laptop_address }}"
      operator_leash_read_key: keys/operator-{{ inventory_hostname_short }}-ro.pub
      operator_leash_write_key: keys/operator-{{ inventory_hostname_short }}-rw.pub
      operator_leash_lease_key: keys/lease-{{ inventory_hostname_short }}-rw.pub
      operator_leash_ask_config: ask.toml
      operator_leash_ask_token: "{{ ask_token }}"
