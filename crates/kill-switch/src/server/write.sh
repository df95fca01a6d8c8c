# shellcheck shell=sh
# Changing a key file. We may be root in a folder whose owner is hostile, so each
# name is resolved once, and later steps use the working directory or a descriptor.
#
# Both ways take PATH (without links), 'UID GID MODE', and the SHA-256 that the
# file must still have. They answer `written`, `changed` or `failed` with the cause.

attempt() {
    cause=$("$@" 2>&1)
    case $? in
    0) put written ;;
    75) put changed ;;
    *) put failed "$cause" ;;
    esac
}

changed() { exit 75; }

fail() {
    echo "$1"
    exit 1
}

enter() {
    cd -P -- "${1:-/}" || exit 1
    [ "$PWD" = "${1:-/}" ] || changed
}

# emit FORMAT... prints bytes that the PC has spelt as formats.
emit() {
    # shellcheck disable=SC2059
    for format; do printf "$format" || return; done
}

has_hash() {
    [ -f "$1" ] || return
    sum=$(sha256sum <"$1") || exit 1
    [ "${sum%% *}" = "$2" ]
}

has_owner() { [ "$(stat -c '%u %g %a' "$1")" = "$2" ]; }

# compose FILE HEAD TAIL FORMAT... prints so many bytes from each end of FILE, around the formats.
compose() {
    old=$1 head=$2 tail=$3
    shift 3
    [ "$head" -eq 0 ] || head -c "$head" "$old"
    emit "$@"
    [ "$tail" -eq 0 ] || tail -c "$tail" "$old"
}

# replace PATH OWNER OLD_HASH NEW_HASH HEAD TAIL FORMAT... builds the new file in
# a private folder, and renames it into place. An empty OLD_HASH creates the file.
replace() {
    folder=${1%/*} name=${1##*/} owner=$2 old_hash=$3 new_hash=$4
    shift 4
    enter "$folder"
    private=$(mktemp -d .kill-switch.XXXXXX) || exit 1
    enter "$folder/$private"
    # shellcheck disable=SC3067
    if [ ! -O . ] || exists "./$name"; then changed; fi
    trap '! exists "./$name" || rm -rf "./$name"; cd -P .. && rmdir "$private"' EXIT
    trap 'exit 1' HUP INT PIPE TERM

    # The copy brings the label and ACL. Its status says nothing, as some folders refuse chmod.
    if [ -n "$old_hash" ]; then cp -a "../$name" "./$name"; else true >"./$name"; fi
    [ ! -L "./$name" ] || changed
    [ -f "./$name" ] || exit 1
    [ -w "./$name" ] || chmod u+w "./$name"
    compose "../$name" "$@" >"./$name"
    has_owner "./$name" "$owner" || set_owner "./$name" "$owner"
    sync "./$name" || exit 1

    if [ -n "$old_hash" ]; then
        [ -f "../$name" ] || changed
        sums=$(sha256sum - "./$name" <"../$name") || exit 1
        [ "${sums%% *}" = "$old_hash" ] || changed
    else
        sums=$(sha256sum "./$name") || exit 1
        ! exists "../$name" || changed
    fi
    case $sums in *"$new_hash  ./"*) ;; *) fail "the new file is incomplete" ;; esac
    # With a folder as its target, mv cannot be led into a link that took the file's place.
    mv -f "./$name" ../
}

set_owner() {
    ids=${2% *}
    chown "${ids% *}:${ids#* }" "$1"
    chmod "${2##* }" "$1"
    has_owner "$1" "$2" || fail "cannot keep its owner and mode"
}

# overwrite PATH OWNER OLD_HASH [OFFSET FORMAT]... writes into the file itself,
# which needs neither free space nor the right to change its folder.
overwrite() {
    name=${1##*/} held=/proc/self/fd/3
    enter "${1%/*}"
    [ -f "./$name" ] || changed
    exec 3<"./$name"
    [ "$(stat -L -c '%d %i %u %g %a' "$held")" = "$(stat -c '%d %i' "./$name") $2" ] || changed
    has_hash "$held" "$3" || changed
    shift 3
    while [ $# -gt 0 ]; do
        report=$(emit "$2" | dd of="$held" bs=1 seek="$1" conv=notrunc,fsync 2>&1) || fail "$report"
        shift 2
    done
}
