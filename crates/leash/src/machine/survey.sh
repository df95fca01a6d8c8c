# shellcheck shell=sh
# What a machine is and has. This changes nothing, and must work on any Unix.

# shellcheck disable=SC2046,SC2183 # these programs print plain words
survey() {
    set +e
    printf 'system %s\nprocessor %s\n' $(uname -sm)
    # It prints "glibc" and the version.
    getconf GNU_LIBC_VERSION
    [ ! -s /var/lib/dpkg/status ] || echo "dpkg $(dpkg --print-architecture)"
    # Clones share a machine-id, and containers a boot id.
    read -r boot </proc/sys/kernel/random/boot_id
    echo identity "$boot" $(stat -Lc %d:%i /etc /proc/self/ns/net)
    for program in ro-menu key-window ask-owner log-shipper command-gate leash-mcp kill-switch \
        sudo useradd ssh sshd tar bash setpriv nft squid docker; do
        printf 'program ' && command -v $program || echo
    done
    [ ! -d /run/systemd/system ] || echo has systemd
    for file in /etc/cron.d /etc/operator /etc/operator/disabled /etc/operator/keys.toml \
        /etc/operator/ask.toml /etc/operator/ship.toml /var/lib/operator/home/operator-log; do
        [ ! -e $file ] || echo "has $file"
    done
    ip -o address show scope global | awk '$2 !~ /^(docker|br-|virbr|operator)/ { sub("/.*", "", $4); print "address", $4 }'
    for account in operator-ro operator-rw operator-lease; do
        while read -r line || [ -n "$line" ]; do
            printf '%s %s\n' $account "$line"
        done <"/var/lib/operator/home/$account/.ssh/authorized_keys"
    done
    rules=/etc/sudoers.d/operator-key-window
    [ ! -e $rules ] || sed -n 's/^operator-rw ALL=(root) NOPASSWD: /guard /p' $rules
    true
}

# A .pub file may be left from a key that is gone, so it counts only where an agent can hold the key.
host_keys() {
    set +e
    settings=$(sshd -T)
    agent=$(printf '%s\n' "$settings" | sed -n 's/^[Hh]ost[Kk]ey[Aa]gent //p')
    printf '%s\n' "$settings" | sed -n 's/^[Hh]ost[Kk]ey //p' | while read -r key; do
        ssh-keygen -y -P '' -f "$key" || [ "${agent:-none}" = none ] || grep . "${key%.pub}.pub"
    done
}
