# The speed-ups as an SVG picture: a bar for each cell, on a logarithmic axis. Follows ratios.awk.

BEGIN { WIDTH = 900; LEFT = 270; RIGHT = 720; TOP = 78; LINE = 19 }

function x_of(ratio) {
    ratio = ratio < least ? least : ratio > most ? most : ratio
    return LEFT + (RIGHT - LEFT) * log(ratio / least) / log(most / least)
}

function text(x, y, style, words) {
    printf "<text x='%.1f' y='%d' %s>%s</text>\n", x, y, style, words
}

# Widens the axis to powers of two around every bar, and returns the picture's height.
function lay_out(    key, lines) {
    least = 0.5
    most = 2
    for (key in speedup) {
        while (speedup[key] < least)
            least /= 2
        while (speedup[key] > most)
            most *= 2
        lines++
    }
    return TOP + LINE * (lines + 1.5 * row_count) + 20
}

function draw_axis(height,    ratio) {
    for (ratio = least; ratio <= most; ratio *= 2) {
        printf "<path d='M%.1f %dV%d' stroke='%s'/>\n", x_of(ratio), TOP, height - 8,
            ratio == 1 ? "#444" : "#e2e2e2"
        text(x_of(ratio), TOP - 6, "text-anchor='middle' fill='#444'",
            ratio < 1 ? "1/" 1 / ratio : ratio "&#215;")
    }
}

function draw_bar(row, cell, y,    ratio, from, to) {
    ratio = speedup[row, cell]
    from = x_of(ratio < 1 ? ratio : 1)
    to = x_of(ratio < 1 ? 1 : ratio)
    text(LEFT - 12, y, "text-anchor='end'", cell_text(cell))
    printf "<rect x='%.1f' y='%d' width='%.1f' height='13' fill='%s'/>\n", from, y - 11, to - from,
        ratio < 1 ? "#e58a4e" : "#5b9fdb"
    printf "<path d='M%.1f %.1fH%.1f' stroke='#222'/>\n", x_of(lowest[row, cell]), y - 4.5,
        x_of(highest[row, cell])
    text(RIGHT + 48, y, "text-anchor='end' font-weight='bold'", sprintf("%.2f", ratio))
    text(RIGHT + 54, y, "fill='#666'", best_peer[row, cell])
}

END {
    height = lay_out()
    printf "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' " \
        "font-family='sans-serif' font-size='12'>\n", WIDTH + 10, height
    print "<rect width='100%' height='100%' fill='white'/>"
    text(16, 26, "font-size='16' font-weight='bold'", "Weft's speed-up over the best peer")
    text(16, 45, "fill='#444'", "Bars are medians of " (rounds + 0) " per-round ratios, thin " \
        "lines their range.")
    draw_axis(height)
    y = TOP
    for (r = 1; r <= row_count; r++) {
        text(16, y += 1.5 * LINE, "font-weight='bold'", title[rows[r]])
        for (c = 1; c <= cell_count[rows[r]]; c++)
            if ((rows[r], cells[rows[r], c]) in speedup)
                draw_bar(rows[r], cells[rows[r], c], y += LINE)
    }
    print "</svg>"
}
