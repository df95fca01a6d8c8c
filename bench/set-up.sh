# shellcheck shell=bash
# The commands that are run once in a while: set-up, removal and the narrow network.

/usr/sbin/sshd -o PidFile="$STAGE/sshd.pid"
wait_for test -s sshd.pid
fingerprint=$(ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key | cut -d' ' -f2)
for key in read write lease; do ssh-keygen -q -t ed25519 -N '' -f "$key"; done
runs=(--runs 5)

# pair 'INSTALL' 'UNINSTALL' times each after the other, against one account made or removed.
pair() {
    PREPARE="sh -c '$2 >/dev/null 2>&1; userdel floor 2>/dev/null; true'" \
        compare "${1%% --*}" "$1" 'one useradd' 'useradd --system floor' "${runs[@]}"
    PREPARE="sh -c '$1 >/dev/null; useradd --system floor 2>/dev/null; true'" \
        compare "${2%% --*}" "$2" 'one userdel' 'userdel floor' "${runs[@]}"
}

PREPARE='rm -rf /etc/operator' compare 'log-shipper init' "log-shipper init 127.0.0.1 --fingerprint $fingerprint" \
    ssh-keyscan 'ssh-keyscan -t ed25519 127.0.0.1' "${runs[@]}"
log-shipper init 127.0.0.1 --fingerprint "$fingerprint" >/dev/null
pair 'ro-menu install --key read.pub --from 127.0.0.1' 'ro-menu uninstall'
pair 'key-window install-guard --key write.pub --lease-key lease.pub --from 127.0.0.1 --no-approval' 'key-window uninstall-guard'
pair 'ask-owner install' 'ask-owner uninstall'
receiver='log-shipper install-receiver --key /etc/operator/keys/ship.pub --name web'
pair "$receiver" 'log-shipper uninstall-receiver --name web'
$receiver >/dev/null
compare 'log-shipper acknowledge' 'log-shipper acknowledge web' true true --runs 20
pair 'key-window network install' 'key-window network uninstall'

key-window network install >/dev/null
# Rules that are confirmed already start no trial, so each run gets a new domain.
cat >edit <<'SCRIPT'
sed -i "s/^domains = \[\"[^\"]*\"/domains = [\"run$$.example\"/" /etc/operator/keys.toml
SCRIPT
for count in 2 200; do
    {
        printf '[network]\ndomains = [%s]\n' "$(seq -s, -f '"site%g.example"' "$count")"
        for number in $(seq "$count"); do
            printf '[keys.s%s]\nfile = "%s/read"\ndestination = "operator-ro@192.0.2.%s"\nalways = true\n' "$number" "$STAGE" "$number"
        done
    } >/etc/operator/keys.toml
    if [ "$count" -eq 2 ]; then
        key-window network serve >network.log 2>&1 &
        wait_for eval 'key-window network status >/dev/null 2>&1'
    fi
    listing='nft list ruleset'
    PREPARE='sh edit' compare "network apply, $count servers and domains" 'key-window network apply' "$listing" "$listing" "${runs[@]}"
    for verb in undo confirm; do
        PREPARE="sh -c 'sh edit && key-window network apply >/dev/null'" \
            compare "network $verb, $count of each" "key-window network $verb" "$listing" "$listing" "${runs[@]}"
    done
    compare "network status, $count of each" 'key-window network status' "$listing" "$listing" "${runs[@]}"
done
