# Reads results.tsv, and works out the speed-ups for table.awk or plot.awk, which follows it.

BEGIN { FS = "\t" }

$1 == "row" { rows[++row_count] = $2; title[$2] = $3 }
$1 == "memory" { memory[++memory_count] = $0 }

# time ROW ROLE CONTENDER CELL ROUND NANOSECONDS
$1 == "time" {
    if (!(($2, $4) in role))
        contenders[$2, ++contender_count[$2]] = $4
    role[$2, $4] = $3
    if ($3 == "weft") {
        weft[$2] = $4
        if ($6 == 1)
            cells[$2, ++cell_count[$2]] = $5
    }
    ns[$2, $4, $5, $6] = $7 + 0
    if ($6 > rounds)
        rounds = $6 + 0
}

# Leaves values[1..rounds] sorted.
function median(values,    i, j, value) {
    for (i = 2; i <= rounds; i++) {
        value = values[i]
        for (j = i; j > 1 && values[j - 1] > value; j--)
            values[j] = values[j - 1]
        values[j] = value
    }
    return (values[int((rounds + 1) / 2)] + values[int(rounds / 2) + 1]) / 2
}

function median_ns(row, contender, cell,    round, values) {
    for (round = 1; round <= rounds; round++)
        values[round] = ns[row, contender, cell, round]
    return median(values)
}

function measured(row, contender, cell) {
    return (row, contender, cell, 1) in ns
}

# The best peer is the one that Weft does worst against.
function judge(row, cell,    i, peer, round, ratios, ratio) {
    for (i = 1; i <= contender_count[row]; i++) {
        peer = contenders[row, i]
        if (role[row, peer] != "peer" || !measured(row, peer, cell))
            continue
        for (round = 1; round <= rounds; round++)
            ratios[round] = ns[row, peer, cell, round] / ns[row, weft[row], cell, round]
        ratio = median(ratios)
        if (!((row, cell) in speedup) || ratio < speedup[row, cell]) {
            speedup[row, cell] = ratio
            lowest[row, cell] = ratios[1]
            highest[row, cell] = ratios[rounds]
            best_peer[row, cell] = peer
        }
    }
}

function bytes_of(cell) {
    return substr(cell, index(cell, ":") + 1) + 0
}

function size_text(bytes) {
    return bytes % 1048576 == 0 ? bytes / 1048576 " MiB" : \
           bytes % 1024 == 0 ? bytes / 1024 " KiB" : bytes " B"
}

function measure_of(cell) {
    return cell ~ /^latency/ ? "Latency" : bytes_of(cell) < 1024 ? "Rate" : "Bandwidth"
}

function cell_text(cell,    name, size) {
    name = substr(cell, 1, index(cell, ":") - 1)
    size = size_text(bytes_of(cell))
    return name ~ /^(latency|stream)$/ ? measure_of(cell) " " size : \
           name == "halo" ? "Halo exchange of " size : \
           name == "allreduce" ? "Allreduce of " size : \
           name == "overlap" ? size " sent while the sender computes" : \
           name == "probe" ? "2,000 unexpected of " size ", by probe" : \
           name == "lammps" ? "A step of LAMMPS, " bytes_of(cell) " atoms" : \
           name == "get" ? "Get of " size : "Fetch-and-add, with a flush"
}

END {
    for (r = 1; r <= row_count; r++)
        for (c = 1; c <= cell_count[rows[r]]; c++)
            judge(rows[r], cells[rows[r], c])
}
