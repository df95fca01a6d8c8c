# shellcheck shell=bash
# leash and kill-switch on booted servers, 20 unless SERVERS says otherwise. All share this machine's
# cores. The Ansible role is given its keys and addresses, and does not touch the laptop or the kill
# switch, or prove anything. It waits for dpkg to index the man pages, which leash leaves for later.

count=${SERVERS:-20}
"$REPOSITORY/scripts/build-debs" "$BIN" packages ro-menu key-window command-gate leash-mcp >/dev/null
servers=$(seq -f 's%g' "$count" | xargs)
ip link add lan up type bridge
ip address add 192.0.2.100/24 dev lan
mkdir -p /root/.ssh keys
ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519
echo 'User admin' >/root/.ssh/config
number=0
for name in laptop $servers; do
    echo "192.0.2.$((++number)) $name" >>/etc/hosts
    for key in "operator-$name-ro" "operator-$name-rw" "lease-$name-rw"; do
        ssh-keygen -q -t ed25519 -N '' -f "keys/$key"
    done
done

# Boots every machine anew, and sets up the laptop.
cat >fresh <<'SCRIPT'
#!/bin/bash
set -eu
cgroup=/sys/fs/cgroup/machines
if [ -d $cgroup ]; then
    echo 1 >$cgroup/cgroup.kill
    while grep -q 'populated 1' $cgroup/cgroup.events; do sleep 0.1; done
    find $cgroup -depth -type d -delete
    umount --lazy /tmp/disks
fi
rm -rf /root/.config/operator /root/.ssh/known_hosts /root/.ansible
mount --mkdir -t tmpfs disks /tmp/disks
grep '^192' /etc/hosts | while read -r address name; do
    number=${address##*.}
    mkdir "/tmp/disks/$name" && mkfifo "/tmp/disks/$name.go"
    setsid "$1/tests/bed/boot" "$name" "/tmp/disks/$name" "$cgroup/$name" <>"/tmp/disks/$name.go" &>"/tmp/disks/$name.log" &
    until grep -qs ready "/tmp/disks/$name.log"; do sleep 0.02; done
    root=/proc/$!/cwd/root
    install -D -m 644 /root/.ssh/id_ed25519.pub $root/home/admin/.ssh/authorized_keys
    cp /etc/hosts $root/etc/hosts
    echo "$name $(cat $root/etc/ssh/ssh_host_ed25519_key.pub)" >>/root/.ssh/known_hosts
    ip link delete "port$number" 2>/dev/null || true
    ip link add "port$number" up master lan type veth peer name eth0 address "2:0:0:0:0:$number" netns $!
    nsenter --target $! --net sh -c "ip address add $address/24 dev eth0; ip link set eth0 up"
    echo >"/tmp/disks/$name.go"
done
grep '^192' /etc/hosts | while read -r _ name; do
    until ssh -n "$name" 'systemctl is-system-running --wait; true' &>/dev/null; do sleep 0.2; done
done
leash init laptop --packages packages &>init.log
SCRIPT
chmod +x fresh

tr ' ' '\n' <<<"$servers" >hosts
cat >site.yml <<'PLAY'
- hosts: all
  become: true
  gather_facts: false
  roles:
    - role: operator_leash
      operator_leash_packages: packages
      operator_leash_from: 192.0.2.1
      operator_leash_read_key: keys/operator-{{ inventory_hostname }}-ro.pub
      operator_leash_write_key: "{{ 'keys/operator-' ~ inventory_hostname ~ '-rw.pub' if write is defined else '' }}"
      operator_leash_lease_key: "{{ 'keys/lease-' ~ inventory_hostname ~ '-rw.pub' if write is defined else '' }}"
      operator_leash_guard_flags: [--no-approval]
PLAY
ansible="env ANSIBLE_PIPELINING=1 ANSIBLE_ROLES_PATH=$REPOSITORY/deploy/ansible/roles
    ansible-playbook -i hosts -f $count -e ansible_python_interpreter=/usr/bin/python3 site.yml"

# Leaves the machines as they are ten seconds after the last login, when systemd has ended its session.
cat >idle <<'SCRIPT'
#!/bin/sh
for init in /sys/fs/cgroup/machines/*/payload/init.scope/cgroup.procs; do
    nsenter --target "$(head -n 1 "$init")" --all systemctl stop 'user-[1-9]*.slice' || exit
done
SCRIPT
chmod +x idle

export WARMUP=0
fresh="./fresh $REPOSITORY"
# The tools that are held against this also visit the laptop.
echo laptop | cat - hosts >machines
floor=('parallel ssh sudo true' "xargs -a machines -P 0 -I HOST ssh HOST sudo true" --runs 1)

PREPARE=$fresh compare "add, $count servers" "leash add $servers" 'the Ansible role' "$ansible" --runs 1
ROUNDS=5 PREPARE=./idle compare "doctor, $count servers" 'leash doctor' "${floor[@]}"
ROUNDS=5 PREPARE=./idle compare "kill-switch status, $count servers" 'kill-switch status' "${floor[@]}"
# Five rounds of this one vary by a tenth.
ROUNDS=25 PREPARE="sh -c 'kill-switch restore >/dev/null; ./idle'" \
    compare "kill-switch engage, $count servers" 'kill-switch engage' "${floor[@]}"

PREPARE=$fresh compare "add --write, $count servers" "leash add --write --no-approval $servers" \
    'the Ansible role' "$ansible -e write=1" --runs 1
ROUNDS=5 PREPARE=./idle compare "doctor, $count servers with a write key" 'leash doctor' "${floor[@]}"
