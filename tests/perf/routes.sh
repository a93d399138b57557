#!/bin/sh
# Every route carries verified bytes in both tests, and the counters show that route alone.
# shellcheck source=tests/perf/lib.sh
. "${top_srcdir:?}/tests/perf/lib.sh"

while read -r op route sizes; do
    for hardware in hw_shm hw_tcp; do
        perf --set weft.hardware=$hardware --op "$op" --route "$route" --size "$sizes" --verify \
            --count 7 --window 3
        results=$((2 * $(echo "$sizes" | tr , '\n' | wc -l)))
        expect_lines "$results" "\"hardware\": \"$hardware\", \"verified\": true,"
        expect_lines "$results" "\"routes\": {\"$route\": 7}, \"fallbacks\": []}"
    done
done <<EOF
send       eager          0,1,13,777
send       medium         1,20011,70001
send       longcts        1,20011,1048583
send       longread       1,20011,1048583
send       runt           70001,1048583
send       split          1,20011,1048583
write      write_eager    0,1,777
write      write_longcts  1,20011,1048583
write      write_longread 1,20011,1048583
write      write_direct   0,1,20011,1048583
write-data write_eager    0,1,777
write-data write_longcts  70001
write-data write_longread 70001
write-data write_direct   0,1,70001
read       read_short     0,1,777
read       read_longcts   1,20011,1048583
read       read_direct    0,1,20011,1048583
atomic     atomic         1,8,13,256
EOF
