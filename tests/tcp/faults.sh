# shellcheck shell=sh
# Usage: sh faults.sh HOST HOST FILE
# Resets the connections on ports 7000 to 7099 between two hosts of netns.sh, from either end in
# turn, and then cuts the network for a while. When that is over, it writes the counts to FILE.
# With FULL_PROOF=1 that is 1,000 resets and 20 s, which takes about a minute.
# shellcheck source=tests/support/netns.sh
. "${top_srcdir:?}/tests/support/netns.sh"
wanted=30 outage=2
[ -z "${FULL_PROOF:-}" ] || wanted=1000 outage=20
ours='( sport ge :7000 and sport le :7099 ) or ( dport ge :7000 and dport le :7099 )'

resets=0 end=$(($(date +%s) + 120))
while [ $resets -lt $wanted ]; do
    [ "$(date +%s)" -lt $end ] || { echo "there were only $resets resets" >&2 && exit 1; }
    for host in "$1" "$2"; do
        resets=$((resets + $(netns_run "$host" ss -HKt state established "$ours" | wc -l)))
        sleep 0.01
    done
done
sleep 0.2
netns_drop "$1" && netns_drop "$2" && sleep $outage && netns_heal "$1" && netns_heal "$2" &&
    echo "$resets resets and an outage of $outage s" >"$3"
