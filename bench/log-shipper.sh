# shellcheck shell=bash
# The receiver is the installed one: its own account, sudo and append-only files.

# records COUNT prints commands and their ends, as the tools would log them.
records() {
    awk -v count="$1" 'BEGIN {
        srand(1)
        for (n = 1; n <= count; n++) {
            printf "{\"key\":\"nas-ro\",\"command\":\"journalctl -u unit%d -n %d\",", rand() * 90, rand() * 500
            if (n % 2) printf "\"event\":\"command\",\"source\":\"192.0.2.7\",\"verdict\":\"%s\"}\n", rand() < 0.05 ? "refuse" : "allow"
            else printf "\"event\":\"done\",\"run\":%d,\"status\":0,\"duration_ms\":%d,\"bytes\":%d}\n", n - 1, rand() * 900, rand() * 60000
        }
    }'
}

chmod 755 "$STAGE"
mkdir -p operator /var/log/operator
mount --bind operator /var/log/operator
"$(command -v sshd)" -D -o PidFile=/run/sshd.pid &
wait_for test -s /run/sshd.pid
log-shipper init localhost --log "$STAGE/log" \
    --fingerprint "$(ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub)" >/dev/null
log-shipper install-receiver --key /etc/operator/keys/ship.pub --name bench >/dev/null
sed -i '1i deadline = "10m"' /etc/operator/ship.toml
copy=/var/log/operator/received/bench/operator.jsonl

useradd --create-home --shell /bin/sh --password '*' peer
install -D -m 644 /etc/operator/keys/ship.pub /home/peer/.ssh/authorized_keys
install -d -o peer peer
login="ssh -i /etc/operator/keys/ship -o UserKnownHostsFile=/etc/operator/known_hosts peer@localhost"
echo "$login 'cat >>$STAGE/peer/log' <log" >ssh-cat
echo "cd ${copy%/*} || exit; chattr -f -a . *; rm -f ./* $STAGE/peer/log; chattr +a .; sync -f ." >forget
echo "echo '{}' | log-shipper append --log log" >one-line

records 1000 >small.json
records 1000000 >large.json
log-shipper append --log small <small.json
log-shipper append --log log <large.json

# rsyslog at both ends, from the sender's start until the last line is stored.
head -n 20000 log >relp.log
cat >relp-in.conf <<CONFIG
module(load="imrelp")
template(name="line" type="string" string="%rawmsg%\\n")
ruleset(name="store") { action(type="omfile" file="$STAGE/relp.out" template="line") }
input(type="imrelp" port="2514" ruleset="store")
CONFIG
cat >relp-out.conf <<CONFIG
global(workDirectory="$STAGE")
module(load="imfile") module(load="omrelp")
template(name="wire" type="string" string="%msg%")
ruleset(name="send") { action(type="omrelp" target="127.0.0.1" port="2514" template="wire") }
input(type="imfile" file="$STAGE/relp.log" tag="log" ruleset="send")
CONFIG
cat >relp-run <<'SCRIPT'
timeout 60 rsyslogd -n -f "$PWD/relp-out.conf" -i NONE &
until [ "$(stat -c %s relp.out)" -ge "$(stat -c %s relp.log)" ]; do kill -0 $! || exit; sleep 0.02; done
kill $!
SCRIPT
: >relp.out
rsyslogd -n -f "$STAGE/relp-in.conf" -i NONE >/dev/null 2>&1 &
relp_listens() { ss -Hltn | grep -q :2514; }
wait_for relp_listens
sed -e "s|$STAGE/log|relp.log|" -e 's/"operator.jsonl"/"relp"/' /etc/operator/ship.toml >relp.toml
WARMUP=0 PREPARE="sh forget" compare 'ship, 20,000 records' 'log-shipper --config relp.toml ship' \
    'rsyslog over RELP, unencrypted' 'sh relp-run' --runs 1

WARMUP=1 PREPARE="sh forget" compare 'ship, a million records' 'log-shipper ship' 'ssh cat >>' 'sh ssh-cat' --runs 5
PREPARE="sh one-line" compare 'ship, one new line' 'log-shipper ship' 'a bare login' "$login true" --runs 15
compare 'status, on a sender' 'log-shipper status --config /etc/operator/ship.toml' 'a bare login' "$login true" --runs 10

refused='select(.verdict == "refuse")'
# shellcheck disable=SC2016 # jq's variables
counts='reduce inputs as $r ({}; .[$r.event + ($r.verdict // "")] += 1)'
columns='[.time, .tool, .event, .verdict, .key, .command] | @tsv'
for log in small log; do
    if [ $log = small ]; then size='a thousand' runs=10 warmup=2; else size='a million' runs=1 warmup=0; fi
    compare "verify, $size records" "log-shipper verify $log" 'openssl dgst -sha256' "openssl dgst -sha256 $log" --runs 10
    WARMUP=$warmup compare "show, $size records" "log-shipper show $log" jq "jq -r '$columns' $log" --runs $runs
    WARMUP=$warmup compare "show --verdict refuse --json, $size records" \
        "log-shipper show --verdict refuse --json $log" jq "jq -c '$refused' $log" --runs $runs
    WARMUP=$warmup compare "summary, $size records" "log-shipper summary $log" jq "jq -n '$counts' $log" --runs $runs
done
WARMUP=0 compare 'verify --against, a million records' "log-shipper verify log --against $copy" \
    'openssl dgst -sha256 of both' "openssl dgst -sha256 log $copy" --runs 3

echo "echo '{}' >>plain && sync plain" >one-plain-line
compare 'append, one record' 'sh one-line' 'echo >> and sync' 'sh one-plain-line' --runs 30
WARMUP=0 PREPARE='rm -f appended' compare 'append, a million records' \
    "sh -c 'log-shipper append --log appended <large.json'" 'jq -c' 'jq -c . large.json' --runs 1
compare 'rotate' 'log-shipper rotate --log small' 'echo >> and sync' 'sh one-plain-line' --runs 20

rm -f appended
for _ in {1..9}; do cat large.json; done | log-shipper append --log log
WARMUP=0 PREPARE="sh forget" compare 'ship, ten million records' 'log-shipper ship' 'ssh cat >>' 'sh ssh-cat' --runs 1
PREPARE="sh one-line" compare 'ship, one new line after ten million' 'log-shipper ship' 'a bare login' "$login true" --runs 15
WARMUP=1 compare 'verify, ten million records' 'log-shipper verify log' 'openssl dgst -sha256' 'openssl dgst -sha256 log' --runs 2
sh forget

for n in {1..200}; do
    ssh-keygen -q -t ed25519 -N '' -f "key$n"
    log-shipper install-receiver --key "key$n.pub" --name "web$n" >/dev/null
    sed -e "s|/etc/operator/keys/ship|key$n|" -e "s|$STAGE/log|small|" /etc/operator/ship.toml >"web$n.toml"
done
echo "seq 200 | xargs -P 8 -I N log-shipper --config webN.toml ship" >fleet
echo "seq 200 | xargs -P 8 -I N $login true" >logins
echo "echo '{}' | log-shipper append --log small" >one-line-each
sh fleet
WARMUP=0 PREPARE="sh one-line-each" compare '200 senders, 8 at a time' 'sh fleet' '200 bare logins' 'sh logins' --runs 1
echo 'notify = ["/bin/true"]' >/etc/operator/receive.toml
stat='find /var/log/operator/received -size +0'
compare 'status, 200 senders' 'log-shipper status --store /var/log/operator/received' find "$stat" --runs 20
compare 'watch, 200 senders' 'log-shipper watch' find "$stat" --runs 20

chattr -R -a operator
