# The results as Markdown that also lines up on a terminal. Follows ratios.awk.

function figure(cell, time_ns) {
    if (measure_of(cell) == "Latency")
        return sprintf("%.3f us", time_ns / 1e3)
    if (measure_of(cell) == "Rate")
        return sprintf("%.2f M/s", 1e3 / time_ns)
    return sprintf("%.2f GB/s", bytes_of(cell) / time_ns)
}

function entry(row, line, cell) {
    if (line == "")
        return cell_text(cell)
    if (line == "---")
        return "---:"
    if ((row, line) in role)
        return measured(row, line, cell) ? figure(cell, median_ns(row, line, cell)) : ""
    if (!((row, cell) in speedup))
        return ""
    if (line == "**speed-up**")
        return sprintf("**%.2f**", speedup[row, cell])
    return sprintf("%.2f to %.2f", lowest[row, cell], highest[row, cell])
}

function print_line(row, line,    c, text, any, value) {
    text = sprintf("| %-20s |", line)
    for (c = 1; c <= cell_count[row]; c++) {
        value = entry(row, line, cells[row, c])
        any = any value
        text = text sprintf(" %16s |", value)
    }
    if (any != "")
        print text
}

function print_contenders(row, wanted,    i) {
    for (i = 1; i <= contender_count[row]; i++)
        if (role[row, contenders[row, i]] == wanted)
            print_line(row, contenders[row, i])
}

function print_row(row) {
    printf "\n### %s\n\n", title[row]
    print_line(row, "")
    print_line(row, "---")
    print_contenders(row, "weft")
    print_contenders(row, "peer")
    print_line(row, "**speed-up**")
    print_line(row, "range of the rounds")
    print_contenders(row, "other")
}

function print_memory(    i, field, format) {
    format = "| %9s | %9s | %11s | %11s |\n"
    printf "\n### Memory of each process, all-to-all on one host\n\n"
    printf format, "Processes", "Messages", "Mean PSS", "Largest PSS"
    printf format, "---:", "---:", "---:", "---:"
    for (i = 1; i <= memory_count; i++) {
        split(memory[i], field)
        printf format, field[2], size_text(field[3]), sprintf("%.2f MiB", field[4] / 1024),
            sprintf("%.2f MiB", field[5] / 1024)
    }
}

END {
    if (row_count)
        printf "Medians of %d rounds. A speed-up is the median of the per-round ratios to the " \
            "best peer.\n", rounds
    for (r = 1; r <= row_count; r++)
        print_row(rows[r])
    if (memory_count)
        print_memory()
}
