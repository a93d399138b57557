#include <string.h>
#include <sys/random.h>
#include <weft/kit/greeting.h>

#define MAGIC_SIZE (sizeof(GREETING_MAGIC) - 1)

static bool draw(uint8_t nonce[16])
{
    return getrandom(nonce, 16, GRND_NONBLOCK) == 16;
}

static void hash(const struct weft_identity *listener, const void *bytes, size_t length,
                 uint8_t result[HASH_SIZE])
{
    uint64_t word = weft_secret_hash(listener->secret, bytes, length);
    memcpy(result, &word, HASH_SIZE);
}

/* A proof covers all that comes before it. The two proofs and the mask hash inputs of three
 * different lengths, so none can stand in for another. */
static void prove(const struct greeting *greeting, const uint8_t *place,
                  const struct weft_identity *listener, uint8_t proof[HASH_SIZE])
{
    hash(listener, greeting, (size_t)(place - (const uint8_t *)greeting), proof);
}

/* Takes the same time wherever the difference is. */
static bool proven(const struct greeting *greeting, const uint8_t *proof,
                   const struct weft_identity *listener)
{
    uint8_t expected[HASH_SIZE];
    uint8_t difference = 0;

    prove(greeting, proof, listener, expected);
    for (size_t i = 0; i < HASH_SIZE; i++)
        difference |= expected[i] ^ proof[i];
    return difference == 0;
}

static void mask(const struct greeting *greeting, const struct weft_identity *listener,
                 const uint8_t *from, uint8_t *to)
{
    uint8_t counter[33];
    uint8_t pad[HASH_SIZE];

    memcpy(counter, greeting->challenge.nonce, 16);
    memcpy(counter + 16, greeting->introduction.nonce, 16);
    for (size_t at = 0; at < WEFT_MAX_ADDRESS; at += HASH_SIZE) {
        counter[32] = (uint8_t)at;
        hash(listener, counter, sizeof(counter), pad);
        for (size_t i = 0; i < HASH_SIZE; i++)
            to[at + i] = from[at + i] ^ pad[i];
    }
}

bool greeting_plausible(const char *magic, size_t length)
{
    return memcmp(magic, GREETING_MAGIC, length < MAGIC_SIZE ? length : MAGIC_SIZE) == 0;
}

bool challenge_write(struct greeting *greeting, const struct weft_identity *listener)
{
    struct challenge *challenge = &greeting->challenge;

    memcpy(challenge->magic, GREETING_MAGIC, MAGIC_SIZE);
    memcpy(challenge->name, listener->name, sizeof(challenge->name));
    return draw(challenge->nonce);
}

bool challenge_names(const struct greeting *greeting, const struct weft_identity *listener)
{
    return memcmp(greeting->challenge.name, listener->name, sizeof(listener->name)) == 0;
}

bool introduction_write(struct greeting *greeting, const struct weft_identity *listener,
                        const struct weft_address *dialer)
{
    struct introduction *introduction = &greeting->introduction;
    uint8_t padded[WEFT_MAX_ADDRESS] = {0};

    if (!draw(introduction->nonce))
        return false;
    memcpy(introduction->magic, GREETING_MAGIC, MAGIC_SIZE);
    memcpy(padded, dialer->bytes, dialer->length);
    introduction->address_length = (uint8_t)dialer->length;
    mask(greeting, listener, padded, introduction->address);
    prove(greeting, introduction->proof, listener, introduction->proof);
    return true;
}

bool introduction_read(const struct greeting *greeting, const struct weft_identity *listener,
                       struct weft_address *dialer)
{
    const struct introduction *introduction = &greeting->introduction;

    if (!proven(greeting, introduction->proof, listener) ||
        introduction->address_length > WEFT_MAX_ADDRESS)
        return false;
    dialer->length = introduction->address_length;
    mask(greeting, listener, introduction->address, dialer->bytes);
    return true;
}

void verdict_write(struct greeting *greeting, const struct weft_identity *listener, bool welcome)
{
    greeting->verdict.welcome = welcome;
    prove(greeting, greeting->verdict.proof, listener, greeting->verdict.proof);
}

bool verdict_genuine(const struct greeting *greeting, const struct weft_identity *listener)
{
    return proven(greeting, greeting->verdict.proof, listener);
}
