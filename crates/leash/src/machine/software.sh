# shellcheck shell=sh
# Installing and removing our programs, and their timers.

local_share=/usr/local/share/operator-leash

# Not through `run`, so that the shell remembers the folder and removes it.
upload_folder() {
    uploads=${uploads:-$(mktemp -d /var/tmp/leash.XXXXXX)}
    put folder "$uploads" "$(df -Pk "$uploads" | awk 'NR == 2 { print $4 }')"
}

# describe_tool TOOL prints its program's checksum, and its version.
describe_tool() {
    path=$(command -v "$1")
    md5sum <"$path" | cut -d' ' -f1
    if [ "$path" = "/usr/bin/$1" ] && dpkg-query -W -f '${db:Status-Status}' "operator-leash-${1#leash-}" | grep -qvxE 'installed|triggers-.*'; then
        # dpkg was interrupted, so any package is newer.
        echo 0
    else
        "$path" --version | cut -d' ' -f2
    fi
}

# dpkg_has_installed TOOL CHECKSUM: dpkg has finished, and nothing has replaced the program since.
dpkg_has_installed() {
    package=operator-leash-${1#leash-}
    cd /var/lib/dpkg || return
    # By the inode's time, since a copy can keep an old date.
    [ ! -e updates/0000 ] && [ "$(find "/usr/bin/$1" ! -cnewer "info/$package.list")" ] || return
    case $(grep -hxF -A 1 -e "$2  usr/bin/$1" -e "Package: $package" "info/$package.md5sums" status) in
    "$2 "*' ok installed' | "$2 "*' ok triggers-'*) ;;
    *) return 1 ;;
    esac
}

# patient_dpkg ARGUMENT... waits for up to two minutes while, say, the nightly upgrade has the lock.
patient_dpkg() {
    for _ in $(seq 60); do
        if dpkg "$@" 2>"${scratch:?}/dpkg"; then return; fi
        grep -q 'lock.* by another process' "$scratch/dpkg" || break
        sleep 2
    done
    cat "$scratch/dpkg" >&2
    return 1
}

# install_files TOOL ARCHIVE puts a package's files under /usr/local, as `make install` would.
install_files() {
    mkdir "$2.d"
    tar -xf "$2" -C "$2.d"
    cd "$2.d/usr" || return
    find lib share/operator-leash -type f -exec sed -i -E \
        's#/usr/bin/(ro-menu|key-window|ask-owner|log-shipper|command-gate|leash-mcp)#/usr/local/bin/\1#g' {} + 2>/dev/null || true
    mkdir -p $local_share
    find . -type f | sed 's#^\.#/usr/local#' >"$local_share/$1.files"
    # The program comes last, since it stands for the whole.
    find . -type f ! -path './bin/*' | while read -r file; do install -D -m 644 "$file" "/usr/local/$file"; done
    install -D -m 755 "bin/$1" "/usr/local/bin/.$1"
    mv -f "/usr/local/bin/.$1" "/usr/local/bin/$1"
    [ ! -d /run/systemd/system ] || systemctl daemon-reload
    # What the package's own script does after an upgrade.
    grep -qs "NOPASSWD: /usr/local/bin/$1 " /etc/sudoers.d/operator-* || return 0
    case $1 in
    ro-menu) ro-menu install ;;
    key-window) key-window install-guard ;;
    log-shipper) log-shipper install-receiver ;;
    esac
}

# remove_tools TOOL...
remove_tools() {
    packages=''
    for tool; do
        package=operator-leash-${tool#leash-}
        [ ! -e "$local_share/$tool.files" ] || xargs rm -f <"$local_share/$tool.files"
        rm -rf "/usr/local/bin/$tool" "$local_share/$tool.files" "/usr/local/share/doc/$package"
        ! dpkg-query -W "$package" >/dev/null 2>&1 || packages="$packages $package"
    done
    [ ! -d $local_share ] || find $local_share -type d -empty -delete
    # shellcheck disable=SC2086 # a list of names
    [ -z "$packages" ] || patient_dpkg --purge $packages
}

# schedule JOB... starts each job's timer, or without systemd its cron line.
schedule() {
    if [ -d /run/systemd/system ]; then
        # With --root, systemd neither reloads nor warns from then on that it should.
        printf '%s.timer\n' "$@" | xargs systemctl --quiet --root=/ enable
        printf '%s.timer\n' "$@" | xargs systemctl start
        return
    fi
    for job; do
        share=/usr/share/operator-leash
        [ ! -e "$local_share/cron/$job" ] || share=$local_share
        install -m 644 "$share/cron/$job" "/etc/cron.d/$job"
    done
}

# unschedule JOB...
unschedule() {
    for job; do
        rm -f "/etc/cron.d/$job"
        [ -d /run/systemd/system ] || continue
        systemctl stop "$job.timer" || true
        systemctl --quiet --root=/ disable "$job.timer" || true
    done
}

# is_scheduled JOB
is_scheduled() {
    [ -e "/etc/cron.d/$1" ] || { [ -e "/etc/systemd/system/timers.target.wants/$1.timer" ] && systemctl --quiet is-active "$1.timer"; }
}
