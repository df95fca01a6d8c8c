# shellcheck shell=sh
# Reading sshd's settings and key files.

# each FUNCTION PATTERN... calls FUNCTION PATTERN PATH for every path that exists.
each() {
    action=$1
    shift
    for pattern; do
        if [ -e "$pattern" ]; then
            "$action" "$pattern" "$pattern"
            continue
        fi
        ! is_hidden "$pattern" || put hidden "$pattern"
        IFS=
        for match in $pattern; do
            unset IFS
            [ ! -e "$match" ] || "$action" "$pattern" "$match"
        done
    done
}

# is_hidden PATH: a folder on the way is closed to us, so that the file may well be there.
is_hidden() {
    above=${1%/*}
    while [ -n "$above" ] && [ ! -e "$above" ]; do above=${above%/*}; done
    [ -d "$above/" ] && [ ! -x "$above/" ]
}

# The command lines of daemons that systemd may start later, and whether Tailscale serves ssh.
other_daemons() {
    if command -v tailscale >/dev/null && timeout 5 tailscale debug prefs | grep -q '"RunSSH": *true'; then
        put tailscale
    fi
    put commands
    sed -nE 's/ \$.*//; s/^ExecStart=-?([^ ]*(sshd|dropbear) .*)/\1/p' \
        /etc/systemd/system/*.service /etc/systemd/system/*.d/*.conf
}

sshd_settings() {
    [ -f "$2" ] || return 0
    if [ ! -r "$2" ]; then
        put hidden "$2"
        return
    fi
    put settings
    grep -iE '^[^#]*(Include|AuthorizedKeys|TrustedUserCAKeys|Port|ListenAddress)' "$2"
}

# resolve PATH sets $real to the path without links, and $linkers to the owners of those links.
resolve() {
    real='' linkers='' ahead=$1/ hops=0
    while [ -n "$ahead" ]; do
        part=${ahead%%/*} ahead=${ahead#*/}
        case $part in
        '' | .) ;;
        ..) real=${real%/*} ;;
        *) if [ -L "$real/$part" ]; then follow "$real/$part" || return; else real=$real/$part; fi ;;
        esac
    done
}

follow() {
    hops=$((hops + 1))
    [ "$hops" -le 40 ] && target=$(readlink "$1") && linkers="$linkers $(stat -c %u "$1")" || return
    case $target in /*) real= ;; esac
    ahead=$target/$ahead
}

key_file() {
    # People link the file to /dev/null, and sshd reads only regular files.
    [ -f "$2" ] || return 0
    # A link in /proc can lead elsewhere than its text says.
    # shellcheck disable=SC3013 # every sh on Linux has -ef
    if ! { resolve "$2" && [ "$2" -ef "$real" ] && [ -r "$real" ] && put file "$1" "$real" "$linkers" &&
        stat -c '%u %g %a' "$real" && printf '\000' && content; }; then
        put hidden "$1"
    fi
}

# content prints $real. The PC sets $limit, and refuses a file that reaches it.
content() {
    # Any account can link to a file such as /proc/kmsg, which never ends.
    [ -z "$linkers" ] || [ -s "$real" ] || [ "$(stat -f -c %b "$real")" -gt 0 ] || return
    head -c "${limit:?}" "$real"
}
