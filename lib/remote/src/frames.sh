# shellcheck shell=sh
# What every shell starts with. The PC sets $mark.

PATH=$PATH:/usr/sbin:/usr/bin:/sbin:/bin
LC_ALL=C
export PATH LC_ALL
umask 022

# put TAG FIELD... starts a frame. Whatever is printed next is its last field.
# No file can imitate a frame, because the mark is random and travels on stdin only.
# Each printf costs a packet, so there is only one.
put() {
    frame="
${mark:?} $1"
    shift
    printf '%s\000' "$frame" "$@"
}

end_reply() { printf '\n%s end\000\n' "${mark:?}"; }
