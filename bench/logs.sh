# shellcheck shell=bash
# ro-menu on a real journal and a real container's log, of 200,000 messages unless RECORDS says otherwise.
# Its masks read each message in the context of the earlier ones, and the programs alone are the floor.

count=${RECORDS:-200000}
cat >menu.toml <<MENU
include = ["base", "filters", "journal", "containers"]
commands_per_minute = 100000000
timeout = "5m"
MENU
forced="ro-menu --menu $STAGE/menu.toml --log $STAGE/operator.jsonl"

# One message in 50 is an error, and starts with the priority as systemd reads it.
awk -v count="$count" 'BEGIN { for (n = 0; n < count; n += 5) {
    printf "Failed password for root from 192.0.2.%d port %d ssh2\n", n % 251, n % 65521
    printf "pam_unix(cron:session): session opened for user root(uid=0) by root(uid=0)\n"
    printf "2027-01-02 06:%02d:%02d,%03d INFO [worker-%d] order %d was saved in %d ms\n", n % 59, n % 60, n % 997, n % 8, n, n % 97
    printf "{\"level\":\"info\",\"path\":\"/api/orders/%d\",\"status\":200,\"took\":%d}\n", n, n % 97
    printf n % 50 ? "192.0.2.%d - - \"GET /shop/%d HTTP/1.1\" 200 612\n" : "<3>upstream 192.0.2.%d timed out after request %d\n", n % 251, n
} }' >messages

[ -s /etc/machine-id ] || systemd-machine-id-setup 2>/dev/null
mount --mkdir --bind "$(mktemp -d)" /var/log/journal
/usr/lib/systemd/systemd-journald 2>journald.log &
wait_for test -S /run/systemd/journal/stdout
journalctl --flush
systemd-cat -t shop <messages
until journalctl -q -t shop -n 1 | grep -q " /shop/$((count - 5)) "; do sleep 0.2; done

mount --mkdir --bind "$(mktemp -d)" /var/lib/docker
dockerd --bridge none --iptables=false --ip6tables=false &>dockerd.log &
wait_for docker version &>/dev/null
# shellcheck disable=SC2046 # one word for each library
tar -ch /bin/busybox $(ldd /bin/busybox | grep -o '/[^ ]*') 2>/dev/null | docker import - busybox >/dev/null
docker run --name shop --network none -v "$STAGE:/stage" busybox \
    /bin/busybox awk '/^<3>/ { print substr($0, 4) >"/dev/stderr"; next } 1' /stage/messages &>/dev/null
since=$(date +%FT%T.%N)
sed -i 100q messages
docker start --attach shop &>/dev/null
sync

while read -r rounds line; do
    work=${line/$since/TIME}
    ROUNDS=$rounds WARMUP=1 compare "${work//|/into}" "env 'SSH_ORIGINAL_COMMAND=$line' $forced" \
        'the same in a shell' "sh -c '$line'" --runs 2 --output pipe </dev/null
done <<LINES
9 journalctl -t shop -n 100
9 journalctl -p err -n 100
2 journalctl -p err
2 journalctl -g timed.out
2 journalctl -t shop | grep -c timed.out
2 journalctl -t shop -o cat | tail
2 journalctl -t shop -r | tail
9 docker logs --tail 100 shop 2>&1
9 docker logs shop 2>&1 | head
2 docker logs shop 2>&1 | tail
2 docker logs --since $since shop
LINES
