# Paths are on the machine that runs Ansible. An empty one leaves its part out.

# The folder that `make deb` filled, and the addresses that the operator comes from. Required.
operator_leash_packages: ""
operator_leash_from: ""

# The public read key, and a menu.toml to use in place of the one that install writes.
operator_leash_read_key: ""
operator_leash_menu: ""

# The public write key and its lease key.
operator_leash_write_key: ""
operator_leash_lease_key: ""
# More flags for `key-window install-guard`, such as [--sudo].
operator_leash_guard_flags: []

# An ask.toml, and the token that it expects in /etc/operator/ask-token. Keep the token in a vault.
# A write key needs them, unless the flags above hold --no-approval.
operator_leash_ask_config: ""
operator_leash_ask_token: ""
