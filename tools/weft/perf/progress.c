#include "progress.h"
#include "options.h"
#include <unistd.h>

#define BAR_WIDTH 24
#define ERASE_LINE "\r\033[K"

void progress_show(unsigned done, unsigned total, const struct job *job)
{
    static const char bar[BAR_WIDTH + 1] = "########################";

    if (isatty(STDERR_FILENO))
        fprintf(stderr, ERASE_LINE "[%-*.*s] %3u%%  %s %s, %s\r", BAR_WIDTH,
                (int)(BAR_WIDTH * done / total), bar, 100 * done / total, op_names[job->op],
                test_names[job->test], cli_size(job->size).text);
}

void progress_clear(void)
{
    if (isatty(STDERR_FILENO))
        fputs(ERASE_LINE, stderr);
}
