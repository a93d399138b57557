#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <weft/kit/greeter.h>

#define CROWDED_MAGIC "WeftFULL"

static enum greeter_result conclude(struct greeter *greeter, enum greeter_result result,
                                    const char *finding)
{
    greeter->finding = finding;
    return result;
}

/* Receives more of a message. False if the connection has ended. */
static bool collect(struct greeter *greeter, void *message, size_t size)
{
    uint8_t *rest = (uint8_t *)message + greeter->received;
    size_t length = size - greeter->received;
    ssize_t got = greeter->receive ? greeter->receive(greeter, rest, length)
                                   : recv(greeter->fd, rest, length, 0);

    if (got > 0)
        greeter->received += (size_t)got;
    return got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR));
}

/* A new socket always has room. */
static bool say(struct greeter *greeter, const void *message, size_t size)
{
    ssize_t sent = greeter->send ? greeter->send(greeter, message, size)
                                 : send(greeter->fd, message, size, MSG_NOSIGNAL);
    return sent == (ssize_t)size;
}

/* ---- The dialer ---- */

static enum greeter_result hear_first(struct greeter *greeter, const char *magic, size_t size)
{
    struct challenge *first = &greeter->greeting.challenge;

    if (!collect(greeter, first, size))
        return conclude(greeter, GREETER_ENDED, "closed without a greeting");
    if (greeter->received < sizeof(first->magic))
        return GREETER_PENDING;
    if (memcmp(first->magic, CROWDED_MAGIC, sizeof(first->magic)) == 0)
        return conclude(greeter, GREETER_CROWDED,
                        "the process there has reached its limit of open descriptors; raise its "
                        "`ulimit -n`");
    if (memcmp(first->magic, magic, sizeof(first->magic)) != 0)
        return conclude(greeter, GREETER_STRANGER,
                        "something other than this version of Weft listens there");
    if (greeter->received < size)
        return GREETER_PENDING;
    greeter->received = 0;
    return GREETER_PROVEN;
}

enum greeter_result greeter_expect(struct greeter *greeter, const char banner[8])
{
    return hear_first(greeter, banner, 8);
}

static enum greeter_result hear_challenge(struct greeter *greeter, const struct weft_link *link)
{
    struct greeting *greeting = &greeter->greeting;
    enum greeter_result result = hear_first(greeter, GREETING_MAGIC, sizeof(struct challenge));

    if (result != GREETER_PROVEN)
        return result;
    if (!challenge_names(greeting, link->identity))
        return conclude(greeter, GREETER_STRANGER, "another endpoint listens there");

    greeter->spoke = true;
    if (!introduction_write(greeting, link->identity, link->port->address) ||
        !say(greeter, &greeting->introduction, sizeof(greeting->introduction)))
        return conclude(greeter, GREETER_ENDED, "closed during the greeting");
    return GREETER_PENDING;
}

enum greeter_result greeter_call(struct greeter *greeter, const struct weft_link *link)
{
    struct verdict *verdict = &greeter->greeting.verdict;

    if (!greeter->spoke) {
        enum greeter_result result = hear_challenge(greeter, link);
        if (result != GREETER_PENDING || !greeter->spoke)
            return result;
    }
    if (!collect(greeter, verdict, sizeof(*verdict)))
        return conclude(greeter, GREETER_ENDED, "closed during the greeting");
    if (greeter->received < sizeof(*verdict))
        return GREETER_PENDING;
    if (!verdict_genuine(&greeter->greeting, link->identity))
        return conclude(greeter, GREETER_STRANGER,
                        "the listener there could not prove that it is the peer");
    return verdict->welcome ? GREETER_PROVEN
                            : conclude(greeter, GREETER_REFUSED, "the peer refused this endpoint");
}

/* ---- The listener ---- */

enum greeter_result greeter_answer(struct greeter *greeter, const struct weft_port *port,
                                   struct weft_address *caller)
{
    struct greeting *greeting = &greeter->greeting;
    struct introduction *introduction = &greeting->introduction;
    bool open = greeter->spoke ? collect(greeter, introduction, sizeof(*introduction))
                               : challenge_write(greeting, port->identity) &&
                                     say(greeter, &greeting->challenge, sizeof(struct challenge));

    greeter->spoke = true;
    if (!open)
        return conclude(greeter, GREETER_ENDED, "it left without introducing itself");
    if (!greeting_plausible(introduction->magic, greeter->received))
        return conclude(greeter, GREETER_STRANGER, "it does not speak Weft");
    if (greeter->received < sizeof(*introduction))
        return GREETER_PENDING;
    if (introduction_read(greeting, port->identity, caller))
        return GREETER_PROVEN;
    greeter_decide(greeter, port, false);
    return conclude(greeter, GREETER_STRANGER, "it does not hold this endpoint's address");
}

bool greeter_decide(struct greeter *greeter, const struct weft_port *port, bool welcome)
{
    verdict_write(&greeter->greeting, port->identity, welcome);
    return say(greeter, &greeter->greeting.verdict, sizeof(struct verdict));
}

void greeter_refuse(int fd)
{
    send(fd, CROWDED_MAGIC, sizeof(CROWDED_MAGIC) - 1, MSG_NOSIGNAL);
}
