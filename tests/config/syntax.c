/* The ini as people save it, its values, and its limits. */
#include "toys.h"
#include <stdlib.h>
#include <string.h>

SUITE(syntax);

TEST(syntax, files_as_people_save_them_read_like_clean_ones)
{
    static const char *const forms[] = {
        "[hw_toy]\nbuffer = 8K",
        "\xef\xbb\xbf[hw_toy]\r\nbuffer = 8K\r\n",
        "[hw_toy]\rbuffer = 8K\r",
        "  [ HW_Toy ]  ; why\n\tlines=1\n\t\tBUFFER\t=\t8k  \n",
        "[wait]\nspin = 1us\n  [hw_toy] # indented after a key\n  buffer: 8 KiB\n",
        "[hw_toy]\nbuffer = \"8K\" # quoted\n",
        "[hw_toy]\nbuffer = '8KB';close\n",
        "[hw_toy]\nbuffer = 8192# close\n",
        "[hw_toy]\nbuffer\u00a0=\u00a0\u201c8K\u201d\n",
        "# it's a comment\n[hw_toy]\nbuffer = 0x2000 ; it's another\n",
        "[hw_toy]\nlines = 1\n[wait]\n[hw_toy]\nbuffer = 8K\n",
        "hw_toy.buffer = 8K\n",
    };

    for (size_t i = 0; i < COUNT(forms); i++)
        require_reads(forms[i], "hw_toy.buffer", "8K");
}

TEST(syntax, comment_marks_can_be_part_of_a_value)
{
    require_reads("[hw_toy]\nlabel = \"a ; b # c\" ; d", "hw_toy.label", "a ; b # c");
    require_reads("[hw_toy]\nlabel = /a#b/c #d", "hw_toy.label", "/a#b/c");
    require_reads("[hw_toy]\nlabel = it's = a:b", "hw_toy.label", "it's = a:b");
    require_reads("[hw_toy]\nlabel = ; nothing", "hw_toy.label", "");
    require_reads("[weft]\nhardware = \"HW_TOY\" 'hw_toy_reader?',", "weft.hardware",
                  "hw_toy, hw_toy_reader?");
}

TEST(syntax, utf16_is_read_with_a_mark_and_refused_without)
{
    static const uint16_t ini[] = u"\ufeff[hw_toy]\r\nlabel = \u00e9\r\n";
    struct weft_context_attr attr = toy_attr_bytes(ini, sizeof(ini) - 2);
    struct weft_config *config;

    require_ok(weft_config_open(&attr, &config));
    require_setting(config, "hw_toy.label", "\u00e9");
    weft_config_close(config);
    attr = toy_attr_bytes(ini + 1, sizeof(ini) - 4);
    require_status(weft_config_open(&attr, &config), WEFT_ERR_CONFIG);
    require_text(weft_last_error(), "save it as UTF-8");
}

TEST(syntax, long_lines_stay_whole)
{
    static char value[100001], ini[3 * sizeof(value)];

    memset(value, 'x', sizeof(value) - 1);
    sprintf(ini, "[hw_toy]\nlabel = %s\n", value);
    require_reads(ini, "hw_toy.label", value);
    for (int length = 190; length < 210; length++) {
        sprintf(ini, "[hw_toy]\n;%.*s lines=1\n", length, value);
        require_reads(ini, "hw_toy.lines", "0");
    }
    sprintf(ini, "[hw_toy]\n;%s\n%s = 1\n", value, value);
    require_refused(ini, 3, "too long");
    sprintf(ini, "[hw_toy]\n\n[%s]\n", value);
    require_refused(ini, 3, "unknown section");
}

TEST(syntax, the_limits_are_exact)
{
    char *ini = memset(test_alloc(MIB + 2), '\n', MIB), *end = ini;
    struct weft_context_attr attr;
    struct weft_config *config;

    require_reads(ini, "hw_toy.lines", "0");
    ini[MIB] = '\n';
    attr = toy_attr(ini, NULL);
    require_status(weft_config_open(&attr, &config), WEFT_ERR_CONFIG);
    require_text(weft_last_error(), "larger than 1 MiB");

    for (int i = 0; i < 8193; i++)
        end = stpcpy(end, "[wait]\n");
    attr = toy_attr(ini, NULL);
    require_status(weft_config_open(&attr, &config), WEFT_ERR_CONFIG);
    require_text(weft_last_error(), "more than 8192");
}

TEST(syntax, slips_are_refused_with_their_line_and_the_nearest_spelling)
{
    require_refused("\n[memroy]\n", 2, "did you mean \"memory\"?");
    require_refused("[memory]\r\n\r\nmax_registration = 1\r\n", 3, "\"max_registrations\"?");
    require_refused("[weft]\nspin = 1us\n", 2, "it belongs in [wait]");
    require_refused("[hw_toy]\nlable = x\n", 2, "\"label\"?");
    require_refused("[hw_tyo]\n", 1, "\"hw_toy\"?");
    require_refused("[weft]\nhardware = hw_tyo\n", 2, "\"hw_toy\"?");
    require_refused("[weft]\nhardware = hw_toy, hw_toy_raeder?\n", 2, "\"hw_toy_reader\"?");
    require_refused("[weft]\nprotocols = ../proto_toy.so\n", 2, "weft.module_path");
    require_refused("[weft]\nprotocols = proto_toy, hw_toy\n", 2, "list it in weft.hardware");
    require_refused("[weft]\nhardware = hw_toy, hw_toy\n", 2, "listed twice");
    require_refused("[weft]\nhardware =\n", 2, "is empty");
    require_refused("[route.smal]\n", 1, "\"small\"?");
    require_refused("[routes.small]\n", 1, "\"route.small\"?");
    require_refused("[route.small.hw_tyo]\n", 1, "\"hw_toy\"?");
    require_refused("[route.small.proto_toy]\n", 1, "unknown hardware");
    require_refused("[route.pull]\nfallback = bgi\n", 2, "\"big\"?");
    require_refused("[hw_toy]\nlines = 1\n[wait]\n[HW_TOY]\nLines = 1\n", 5, "duplicate key");
    require_refused("[hw_toy\n", 1, "expected [section]");
    require_refused("[hw_toy] lines = 1\n", 1, "expected [section]");
    require_refused("[hw_toy]\nlines 1 ; a=b\n", 2, "expected key = value");
    require_refused("[hw_toy]\n= 1\n", 2, "unknown key");
    require_refused("[hw_toy]\nlabel = \"open\n", 2, "never closed");
    require_refused("lines = 1\n", 1, "has no section");
}

TEST(syntax, values_are_checked_against_their_declaration)
{
    require_reads("hw_toy.present = OFF", "hw_toy.present", "no");
    require_reads("hw_toy.colour = Blue", "hw_toy.colour", "blue");
    require_reads("hw_toy.delay = 0.25 s", "hw_toy.delay", "250ms");
    require_reads("hw_toy.lines = 10000", "hw_toy.lines", "10000");
    require_refused("hw_toy.lines = 10001", 1, "from 0 to 10000");
    require_refused("hw_toy.lines = unlimited", 1, "from 0 to 10000");
    require_refused("limits.operations = 0", 1, "from 1 to");
    require_refused("hw_toy.present = maybe", 1, "yes or no");
    require_refused("hw_toy.colour = gren", 1, "\"green\"?");
    require_refused("hw_toy.buffer = unlimted", 1, "\"unlimited\"?");
    require_refused("hw_toy.label = hey!", 1, "a label without");
}

TEST(syntax, sizes_and_times_are_exact_or_refused)
{
    static const char *const bad_sizes[] = {
        "",   "K",   "-1",    "4Q",    "4 K B", "1.5",       "1.0001K", "1,024",
        "0x", "1e3", "4.000", "1 024", "1..5K", "16777216T", "0Q",      "18446744073709551616",
    };
    uint64_t value;

    require(weft_parse_size("4k", &value) == WEFT_OK && value == 4096);
    require(weft_parse_size("010", &value) == WEFT_OK && value == 10);
    require(weft_parse_size("1.5 MiB", &value) == WEFT_OK && value == 1572864);
    require(weft_parse_size("5GB", &value) == WEFT_OK && value == 5368709120);
    require(weft_parse_size("Unlimited", &value) == WEFT_OK && value == UINT64_MAX);
    require(weft_parse_time("0", &value) == WEFT_OK && value == 0);
    require(weft_parse_time("50\u00b5s", &value) == WEFT_OK && value == 50000);
    require(weft_parse_time("2min", &value) == WEFT_OK && value == 120000000000);
    require_status(weft_parse_time("50", &value), WEFT_ERR_INVALID);
    require_status(weft_parse_time("5m", &value), WEFT_ERR_INVALID);
    for (size_t i = 0; i < COUNT(bad_sizes); i++) {
        test_case("%s", bad_sizes[i]);
        require_status(weft_parse_size(bad_sizes[i], &value), WEFT_ERR_INVALID);
    }
}
