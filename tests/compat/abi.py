#!/usr/bin/env python3
"""Describes Weft's ABI as lines of "subject: fact", and compares two such descriptions.

    abi.py describe LIBRARY HEADER...
    abi.py compare OLD NEW

Types come from the headers, since the library's debug information has no enumeration that is passed
as an integer. abidiff is not used, since excusing a struct's growth there excuses other changes.
"""
import os
import re
import shlex
import subprocess
import sys
import tempfile
from xml.etree import ElementTree

# Either their size travels with them, or the core allocates them and hands out only a pointer.
MAY_GROW = {
    "weft_atomic", "weft_batch", "weft_completion", "weft_context_attr", "weft_device",
    "weft_ep_attr", "weft_feature", "weft_filter", "weft_hardware", "weft_link", "weft_module",
    "weft_module_file", "weft_module_info", "weft_op", "weft_option", "weft_outgoing",
    "weft_packet", "weft_packet_type", "weft_passage", "weft_port", "weft_protocol",
    "weft_question", "weft_registration", "weft_request", "weft_route", "weft_service",
    "weft_setting", "weft_sim_service", "weft_stats", "weft_transfer", "weft_verdict",
}
RESERVED = "field weft_stats.reserved"


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


class Types:
    """The types in abidw's XML, spelled without typedefs and qualifiers."""

    def __init__(self, corpus):
        self.by_id = {node.get("id"): node for node in corpus.iter() if node.get("id")}

    def of(self, node):
        return self.spell(self.by_id[node.get("type-id")])

    def spell(self, node):
        if node.tag in ("typedef-decl", "qualified-type-def"):
            return self.of(node)
        if node.tag == "pointer-type-def":
            return self.of(node) + "*"
        if node.tag == "array-type-def":
            return self.of(node) + "".join(f"[{r.get('length')}]" for r in node.iter("subrange"))
        if node.tag == "function-type":
            parameters = ("..." if p.get("is-variadic") else self.of(p)
                          for p in node.findall("parameter"))
            return f"{self.of(node.find('return'))}({', '.join(parameters)})"
        if node.get("is-anonymous"):
            return "{" + "; ".join(f"{name} {fact}" for name, fact in self.fields(node)) + "}"
        return node.get("name")

    def fields(self, struct):
        for member in struct.findall("data-member"):
            field = member.find("var-decl")
            offset = int(member.get("layout-offset-in-bits", 0)) // 8
            yield field.get("name"), f"at {offset}, {self.of(field)}"


def compile_headers(headers, functions):
    """Returns abidw's view of the headers, and their macros."""
    search = [f"-I{os.path.dirname(os.path.dirname(header))}" for header in headers]
    cc = [*shlex.split(os.environ.get("CC", "cc")), "-D_GNU_SOURCE", *search]
    with tempfile.TemporaryDirectory() as scratch:
        with open(f"{scratch}/probe.c", "w") as probe:
            probe.writelines(f"#include <weft/{os.path.basename(h)}>\n" for h in headers)
            probe.writelines(f"__typeof__({name}) *probe_{name} = 0;\n" for name in functions)
        output_of(*cc, "-gdwarf-4", "-fno-eliminate-unused-debug-types", "-shared", "-fPIC",
                  "-o", f"{scratch}/probe.so", probe.name)
        corpus = output_of("abidw", "--load-all-types", f"{scratch}/probe.so")
        return ElementTree.fromstring(corpus), output_of(*cc, "-E", "-dM", probe.name)


def describe(library, *headers):
    declared = set()
    for path in headers:
        with open(path) as header:
            declared.update(re.findall(r"^WEFT_API [^(]*?(weft_\w+)\(", header.read(), re.M))
    corpus, macros = compile_headers([os.path.abspath(h) for h in headers], sorted(declared))
    types = Types(corpus)
    facts = {}
    for name, node in re.findall(r" (\w+)@@?(\S+)", output_of("nm", "-D", "--defined-only", library)):
        facts[f"symbol {name}"] = node
    for name, value in re.findall(r"^#define (WEFT_\w+) ([(\d\"].*|UINT.*)$", macros, re.M):
        facts[f"constant {name}"] = value
    for node in corpus.iter():
        name = node.get("name", "")
        if node.tag == "enumerator" and name.startswith("WEFT_"):
            facts[f"constant {name}"] = node.get("value")
        elif node.tag == "var-decl" and name.startswith("probe_"):
            facts[f"function {name[len('probe_'):]}"] = types.of(node)[:-1]
        elif node.tag == "class-decl" and name.startswith("weft_") and len(node):
            facts[f"struct {name}"] = int(node.get("size-in-bits")) // 8
            facts.update((f"field {name}.{field}", fact) for field, fact in types.fields(node))
    for subject in sorted(facts):
        print(f"{subject}: {facts[subject]}")


def read_facts(path):
    with open(path) as lines:
        return dict(line.rstrip("\n").split(": ", 1) for line in lines)


def offset_of(fact):
    return int(re.match(r"at (\d+)", fact)[1])


def is_appended(struct, offset, old):
    if struct == "weft_stats":
        words = int(re.search(r"\[(\d+)\]", old[RESERVED])[1])
        if 0 <= offset - offset_of(old[RESERVED]) < 8 * words:
            return True
    # Padding is no place for a field: an older caller may have left anything in it.
    return struct in MAY_GROW and offset >= int(old[f"struct {struct}"])


def breaks(old, new):
    for subject, fact in old.items():
        kind, name = subject.split()
        if subject == RESERVED or new.get(subject) == fact:
            continue
        if kind == "struct" and name in MAY_GROW and int(new.get(subject, 0)) > int(fact):
            continue
        yield f"{subject}: was {fact}; is {new.get(subject, 'gone')}"
    released_nodes = {fact for subject, fact in old.items() if subject.startswith("symbol ")}
    for subject in sorted(new.keys() - old.keys()):
        kind, name = subject.split()
        struct = name.split(".")[0]
        if kind == "symbol" and new[subject] in released_nodes:
            yield f"{subject}: added to the released node {new[subject]}"
        if kind == "field" and f"struct {struct}" in old:
            if not is_appended(struct, offset_of(new[subject]), old):
                yield f"{subject}: not appended to a struct that may grow"


def compare(old, new):
    found = list(breaks(read_facts(old), read_facts(new)))
    if found:
        sys.exit("\n".join(found))


if __name__ == "__main__":
    if len(sys.argv) > 3 and sys.argv[1] == "describe":
        describe(*sys.argv[2:])
    elif len(sys.argv) == 4 and sys.argv[1] == "compare":
        compare(*sys.argv[2:])
    else:
        sys.exit(__doc__)
