#include "plot.h"
#include "report.h"
#include "routes.h"
#include <errno.h>
#include <math.h>
#include <string.h>

enum layout {
    WIDTH = 860,
    PANEL_HEIGHT = 380,
    LEFT = 90,
    RIGHT = WIDTH - 40,
    TOP = 62, /* of the frame, within its panel */
    BOTTOM = PANEL_HEIGHT - 50,
};

static const char *const colours[2] = {"#0b63b6", "#c8500a"};

/* Both axes are logarithmic: sizes to base 2, figures to base 10. */
struct axes {
    double left, right, bottom, top;
};

void plot_add(struct plot *plot, unsigned side, const struct result *result)
{
    struct curve *curve = &plot->curves[result->job.test][side];
    struct point point = {result->job.size, report_figure(result), routes_busiest(result)};

    if (point.figure <= 0) /* empty messages have no bandwidth */
        return;
    unsigned at = curve->count++;

    for (; at && curve->points[at - 1].size > point.size; at--)
        curve->points[at] = curve->points[at - 1];
    curve->points[at] = point;
    plot->op = op_names[result->job.op];
    if (!plot->names[side])
        plot->names[side] = result->hardware;
}

static double size_exponent(uint64_t size)
{
    return size ? log2((double)size) : -1;
}

static struct axes fit_axes(const struct curve curves[2])
{
    struct axes axes = {INFINITY, -INFINITY, INFINITY, -INFINITY};

    for (const struct curve *curve = curves; curve < curves + 2; curve++) {
        for (const struct point *at = curve->points; at < curve->points + curve->count; at++) {
            axes.left = fmin(axes.left, size_exponent(at->size) - 0.5);
            axes.right = fmax(axes.right, size_exponent(at->size) + 0.5);
            axes.bottom = fmin(axes.bottom, floor(log10(at->figure) - 0.1));
            axes.top = fmax(axes.top, ceil(log10(at->figure) + 0.1));
        }
    }
    return axes;
}

static double x_of(const struct axes *axes, uint64_t size)
{
    return LEFT + (RIGHT - LEFT) * (size_exponent(size) - axes->left) / (axes->right - axes->left);
}

static double y_of(const struct axes *axes, double figure)
{
    return BOTTOM - (BOTTOM - TOP) * (log10(figure) - axes->bottom) / (axes->top - axes->bottom);
}

static void draw_text(FILE *out, double x, double y, const char *anchor, const char *colour,
                      const char *text)
{
    fprintf(out, "<text x='%.1f' y='%.1f' text-anchor='%s' fill='%s'>", x, y, anchor, colour);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (strchr("<>&", *at))
            fprintf(out, "&#%d;", *at);
        else /* a file's name can hold bytes that XML cannot */
            fputc(*at >= ' ' && *at <= '~' ? *at : '?', out);
    }
    fputs("</text>\n", out);
}

static void draw_figure_axis(FILE *out, const struct axes *axes, enum test test)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T"};

    for (int decade = (int)axes->bottom; decade <= (int)axes->top; decade++) {
        int thousands = decade < 0 ? 0 : decade < 15 ? decade / 3 : 4;
        double y = y_of(axes, pow(10, decade));
        char label[32];

        if (test == TEST_LATENCY)
            snprintf(label, sizeof(label), "%g us", pow(10, decade));
        else
            snprintf(label, sizeof(label), "%g %sB/s", pow(10, decade - 3 * thousands),
                     prefixes[thousands]);
        draw_text(out, LEFT - 8, y + 4, "end", "#444", label);
        for (int step = 1; step < (decade < (int)axes->top ? 10 : 2); step++)
            fprintf(out, "<path d='M%d %.1fH%d' stroke='%s'/>\n", LEFT,
                    y_of(axes, step * pow(10, decade)), RIGHT, step == 1 ? "#ccc" : "#f1f1f1");
    }
}

static void draw_size_axis(FILE *out, const struct axes *axes, const struct curve *curve)
{
    double free_from = 0;

    for (const struct point *at = curve->points; at < curve->points + curve->count; at++) {
        double x = x_of(axes, at->size);

        fprintf(out, "<path d='M%.1f %dv5' stroke='#888'/>\n", x, BOTTOM);
        if (x >= free_from) {
            draw_text(out, x, BOTTOM + 19, "middle", "#444", cli_size(at->size).text);
            free_from = x + 40;
        }
    }
    draw_text(out, (LEFT + RIGHT) / 2.0, BOTTOM + 39, "middle", "#444", "size in bytes");
}

/* A dashed line stands where the route changes, with the new route's name beside it. Each
 * configuration has two rows for names, at its own edge of the frame. */
static void draw_routes(FILE *out, const struct axes *axes, const struct curve *curve,
                        unsigned side)
{
    double row_free_from = 0;

    for (const struct point *at = curve->points; at < curve->points + curve->count; at++) {
        bool first = at == curve->points;

        if (!first && strcmp(at->route, at[-1].route) == 0)
            continue;
        double x = first ? LEFT : (x_of(axes, at[-1].size) + x_of(axes, at->size)) / 2;
        double width = 7.5 * (double)strlen(at->route), inset = x < row_free_from ? 15 : 0;

        if (!first)
            fprintf(out, "<path d='M%.1f %dV%d' stroke='%s' stroke-dasharray='4 4'/>\n", x,
                    TOP + 4 * side, BOTTOM, colours[side]);
        draw_text(out, fmin(x + 5, WIDTH - width), side ? BOTTOM - 7 - inset : TOP + 15 + inset,
                  "start", colours[side], at->route);
        row_free_from = inset ? row_free_from : x + width + 5;
    }
}

static void draw_curve(FILE *out, const struct axes *axes, const struct curve *curve, unsigned side)
{
    const struct point *end = curve->points + curve->count;

    fprintf(out, "<polyline fill='none' stroke='%s' stroke-width='2' points='", colours[side]);
    for (const struct point *at = curve->points; at < end; at++)
        fprintf(out, "%.1f,%.1f ", x_of(axes, at->size), y_of(axes, at->figure));
    fputs("'/>\n", out);
    for (const struct point *at = curve->points; at < end; at++)
        fprintf(out, "<circle cx='%.1f' cy='%.1f' r='3' fill='%s'/>\n", x_of(axes, at->size),
                y_of(axes, at->figure), colours[side]);
}

static void draw_panel(FILE *out, const struct plot *plot, enum test test)
{
    const struct curve *curves = plot->curves[test];
    struct axes axes = fit_axes(curves);

    fprintf(out, "<text x='%d' y='%d' font-size='16' font-weight='bold'>%s of %s</text>\n", LEFT,
            TOP - 14, test == TEST_LATENCY ? "Latency" : "Bandwidth", plot->op);
    draw_figure_axis(out, &axes, test);
    draw_size_axis(out, &axes, curves);
    for (unsigned side = 0; side < 2 && curves[side].count; side++) {
        double y = TOP - 14 - (curves[1].count && !side ? 16 : 0);

        draw_text(out, RIGHT - 30, y, "end", colours[side], plot->names[side]);
        fprintf(out, "<path d='M%d %.1fh-24' stroke='%s' stroke-width='2'/>\n", RIGHT, y - 4,
                colours[side]);
        draw_routes(out, &axes, &curves[side], side);
        draw_curve(out, &axes, &curves[side], side);
    }
}

int plot_save(const struct plot *plot, const char *path)
{
    int panels = !!plot->curves[TEST_LATENCY]->count + !!plot->curves[TEST_STREAM]->count, top = 0;

    if (!panels)
        return cli_error("there is nothing to plot: empty messages have no bandwidth");
    FILE *out = fopen(path, "w");

    if (!out)
        return cli_error("cannot write %s: %s", path, strerror(errno));
    fprintf(out,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' "
            "font-family='sans-serif' font-size='12'>\n"
            "<rect width='100%%' height='100%%' fill='white'/>\n",
            WIDTH, panels * PANEL_HEIGHT);
    for (enum test test = 0; test < TEST_COUNT; test++) {
        if (!plot->curves[test]->count)
            continue;
        fprintf(out, "<g transform='translate(0 %d)'>\n", top);
        draw_panel(out, plot, test);
        fputs("</g>\n", out);
        top += PANEL_HEIGHT;
    }
    fputs("</svg>\n", out);
    bool failed = ferror(out);

    if (fclose(out) != 0 || failed)
        return cli_error("cannot write %s: %s", path, strerror(errno));
    return EXIT_OK;
}
