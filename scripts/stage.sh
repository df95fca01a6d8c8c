# shellcheck shell=bash
# The stage that the demo and the benchmarks share: a temporary folder, $STAGE,
# which becomes the working directory, and an sshd on loopback. Both go at exit.
# The caller sets BIN to the folder of the binaries.

REPOSITORY=$PWD
STAGE=$(mktemp -d "${TMPDIR:-/tmp}/leash.XXXXXX")
ACCOUNT=$(id -un)
PATH=$BIN:$PATH
unset SSH_AUTH_SOCK
umask 022

clear_stage() {
    local socket jobs
    for socket in "$STAGE"/*.master; do
        [ ! -S "$socket" ] || command ssh -F none -S "$socket" -O exit stage 2>/dev/null || true
    done
    mapfile -t jobs < <(jobs -p)
    [ ${#jobs[@]} -eq 0 ] || kill "${jobs[@]}" 2>/dev/null || true
    wait
    rm -rf "$STAGE"
}
trap clear_stage EXIT
trap 'exit 130' HUP INT PIPE TERM

# wait_for COMMAND... retries for ten seconds.
wait_for() {
    for _ in {1..500}; do
        if "$@"; then return; fi
        sleep 0.02
    done
    echo "gave up waiting for: $*" >&2
    return 1
}

sshd_settled() { [ -s "$STAGE/sshd.pid" ] || ! kill -0 "$1" 2>/dev/null; }

# Sets PORT. Keys go in $STAGE/authorized_keys, and the host key is in $STAGE/known_hosts.
start_sshd() {
    for _ in {1..10}; do
        PORT=$((20000 + RANDOM % 10000))
        "$REPOSITORY/scripts/throwaway-sshd" "$STAGE" "$PORT" &
        wait_for sshd_settled $!
        if [ -s "$STAGE/sshd.pid" ]; then return; fi
    done
    cat "$STAGE/sshd.log" >&2
    return 1
}

# authorize NAME [FORCED_COMMAND] makes the key $STAGE/NAME, lets it in, and
# adds the alias NAME to $STAGE/ssh_config.
authorize() {
    ssh-keygen -q -t ed25519 -N '' -C "$1" -f "$STAGE/$1"
    echo "${2:+restrict,command=\"$2\" }$(cat "$STAGE/$1.pub")" >>"$STAGE/authorized_keys"
    cat >>"$STAGE/ssh_config" <<CONFIG
Host $1
    HostName 127.0.0.1
    Port $PORT
    User $ACCOUNT
    IdentityFile $STAGE/$1
    IdentitiesOnly yes
    UserKnownHostsFile $STAGE/known_hosts
    BatchMode yes
    LogLevel ERROR
CONFIG
}

ssh() { command ssh -F "$STAGE/ssh_config" "$@"; }

cd "$STAGE" || exit
