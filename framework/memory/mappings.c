/* Linux 6.11 answers a question about one address. Before that, there is only the whole list. */
#include "mappings.h"
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <weft/kit/descriptor.h>

/* The kernel's struct procmap_query, which older headers lack. */
struct query {
    uint64_t size, flags, address;
    uint64_t start, end, rights, page_size, offset, inode;
    uint32_t major, minor, name_size, build_id_size;
    uint64_t name, build_id;
};

#define QUERY_MAPPING _IOWR('f', 17, struct query)
#define QUERY_READABLE 1
#define QUERY_WRITABLE 2

/* How much of the list a question may read, on average. */
#define LINES_PER_QUESTION 256

struct survey {
    struct span whole; /* the mappings that the span touches */
    uint64_t rights;   /* that they all have; 0 if there is a hole */
    bool anonymous;
};

static int open_maps(void)
{
    return descriptor_lift(open("/proc/self/maps", O_RDONLY | O_CLOEXEC));
}

static struct survey survey_start(struct span span)
{
    return (struct survey){{span.start, span.start}, QUERY_READABLE | QUERY_WRITABLE, true};
}

static void survey_add(struct survey *survey, struct span mapping, uint64_t rights, bool anonymous)
{
    survey->whole = span_union(survey->whole, mapping);
    survey->rights &= rights;
    survey->anonymous &= anonymous;
}

/* False if the kernel cannot answer. */
static bool survey_by_query(struct span span, struct survey *survey)
{
    static atomic_bool is_too_old;
    int maps = is_too_old ? -1 : open_maps(), error = 0;

    if (maps < 0)
        return false;
    *survey = survey_start(span);
    while (!error && survey->whole.end < span.end) {
        struct query query = {sizeof(query), .address = survey->whole.end};

        if (ioctl(maps, QUERY_MAPPING, &query) == 0)
            survey_add(survey, (struct span){query.start, query.end}, query.rights,
                       !query.inode && !query.major && !query.minor);
        else
            error = errno;
    }
    close(maps);
    if (error)
        *survey = (struct survey){span};
    if (error == ENOTTY)
        is_too_old = true;
    return !error || error == ENOENT;
}

/* A line is "start-end permissions offset device inode name". Returns how many were read. */
static size_t read_list(FILE *maps, struct span span, struct survey *survey)
{
    char *line = NULL, *rest;
    size_t size = 0, count = 0;

    for (; survey->whole.end < span.end && getline(&line, &size, maps) > 0; count++) {
        struct span mapping = {strtoull(line, &rest, 16)};

        mapping.end = strtoull(rest + 1, &rest, 16);
        if (mapping.start > survey->whole.end)
            break;
        if (mapping.end > survey->whole.end)
            survey_add(survey, mapping, 0, strstr(rest, " 00:00 0 ") != NULL);
    }
    free(line);
    return count;
}

/* A long list is paid for by leaving the next questions unanswered. */
static bool survey_by_list(struct span span, struct survey *survey)
{
    static atomic_long turns_owed;

    if (turns_owed > 0) {
        turns_owed--;
        return false;
    }
    int fd = open_maps();
    FILE *maps = fd < 0 ? NULL : fdopen(fd, "r");

    if (!maps) {
        if (fd >= 0)
            close(fd);
        return false;
    }
    *survey = survey_start(span);
    turns_owed += (long)(read_list(maps, span, survey) / LINES_PER_QUESTION);
    fclose(maps);
    return survey->whole.end >= span.end;
}

bool mappings_widen_anonymous(struct span *span)
{
    struct survey survey;

    if (!(survey_by_query(*span, &survey) || survey_by_list(*span, &survey)) || !survey.anonymous)
        return false;
    *span = survey.whole;
    return true;
}

/* The kernel reads the word, or atomically adds 0. There a fault is an error, not a signal. */
static bool word_allows(uintptr_t address, bool writing)
{
    uint32_t *word = (uint32_t *)(address & ~(uintptr_t)3), unwatched = 0;
    long result = writing
                      ? syscall(SYS_futex, &unwatched, FUTEX_WAKE_OP_PRIVATE, 0, NULL, word,
                                FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0xfff))
                      : syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, NULL, &unwatched, 0);

    return result >= 0 || errno != EFAULT;
}

bool mappings_allow(struct span span, bool writing)
{
    struct survey survey;

    if (survey_by_query(span, &survey))
        return survey.rights & (writing ? QUERY_WRITABLE : QUERY_READABLE | QUERY_WRITABLE);
    return word_allows(span.start, writing) && word_allows(span.end - 1, writing);
}
