# The patterns' speed-ups as Markdown, a table for each Weft, and then the times. Follows ratios.awk.

$1 == "row" {
    if (!($4 in column_count))
        builds[++build_count] = $4
    column[$4, ++column_count[$4]] = $2
}

function geometric_mean(row,    c, sum) {
    for (c = 1; c <= cell_count[row]; c++)
        sum += log(speedup[row, cells[row, c]])
    return exp(sum / cell_count[row])
}

function entry(row, line) {
    if (line == "title")
        return title[row]
    if (line == "rule")
        return "---:"
    if (line == "mean")
        return sprintf("**%.2f**", geometric_mean(row))
    return sprintf("%.2f (%.2f to %.2f)", speedup[row, line], lowest[row, line], highest[row, line])
}

function print_line(build, label, line,    c) {
    printf "| %-38s |", label
    for (c = 1; c <= column_count[build]; c++)
        printf " %20s |", entry(column[build, c], line)
    print ""
}

function print_speedups(build,    first, c) {
    first = column[build, 1]
    printf "\n### Speed-ups of %s\n\n", build
    print_line(build, "Pattern", "title")
    print_line(build, "---", "rule")
    for (c = 1; c <= cell_count[first]; c++)
        print_line(build, cell_text(cells[first, c]), cells[first, c])
    print_line(build, "**Geometric mean**", "mean")
}

# One line of the times: a contender's, or the heading or rule if there is none.
function print_times(label, row, contender,    c, cell) {
    printf "| %-30s |", label
    for (c = 1; c <= cell_count[row]; c++) {
        cell = cells[row, c]
        printf " %17s |", contender ? sprintf("%.2f", median_ns(row, contender, cell) / 1e3) : \
                          label == "---" ? "---:" : cell
    }
    print ""
}

END {
    printf "Medians of the ratios to the best peer in %d rounds, and their range.\n", rounds
    for (b = 1; b <= build_count; b++)
        print_speedups(builds[b])
    printf "\n### Microseconds for one repetition\n\n"
    print_times("", rows[1])
    print_times("---", rows[1])
    for (k = 1; k <= column_count[builds[1]]; k++) {
        for (b = 1; b <= build_count; b++) {
            row = column[builds[b], k]
            print_times(weft[row] (build_count > 1 ? " " b : ""), row, weft[row])
        }
        for (i = 1; i <= contender_count[row]; i++)
            if (role[row, contenders[row, i]] == "peer")
                print_times(contenders[row, i], row, contenders[row, i])
    }
}
