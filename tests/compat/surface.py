"""Describe, as JSON, what a program can rely on in the installed hfplug."""

import contextlib
import inspect
import io
import json
import re
from types import MethodType

import hfplug
from hfplug.cli.main import main
from tests.compat import cases

COMMANDS = ("count", "stats", "verify", "train", "plan", "tokenize")
# Helpers of returned objects that have no underscore, but that no page documents.
UNDOCUMENTED = {
    "greedy": {"origin"},
    "plan": {"layout"},
    "plan.sizing": {"count"},
    "single": {"vocabulary"},
    "estimate": {"moments"},
    "stats.frequencies": {"at_rank", "count_of", "of", "sum"},
    "stats.skipped": {"in_words", "of"},
}


def parameters(function):
    """The name, kind and default of each parameter."""
    if inspect.ismethod(function):  # what it takes, and not what it shows to DuckDB
        function = MethodType(inspect.unwrap(function.__func__), function.__self__)
    return [
        [p.name, p.kind.name, "required" if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def members(kind, value):
    """The parameters of each public method, and None for each other public attribute."""
    left_out = dir(tuple) if isinstance(value, tuple) else UNDOCUMENTED.get(kind, ())
    found = {n: getattr(value, n) for n in dir(value) if n[0] != "_" and n not in left_out}
    return {name: parameters(m) if inspect.isroutine(m) else None for name, m in found.items()}


def objects(tok, scratch):
    """One of each kind of object that the documented calls return."""
    corpus = cases.write_corpus(scratch)
    results = cases.statistics(tok)
    stats, plan = results["single"], cases.plan("file", corpus, None)
    model = hfplug.train_set_bpe(cases.CODES, cases.BINS, 9, progress=False)
    return {
        "hfplug": hfplug,
        "tokenizer": tok,
        "greedy": tok.greedy(),
        "verification": hfplug.verify(tok, cases.TEXTS),
        "output": hfplug.tokenize(corpus, tok, scratch / "tokens", workers=1, progress=False),
        "plan": plan,
        "plan.sizing": plan.sizing,
        "plan.shard": plan.shards[0],
        "plan.range": plan.shards[0].ranges[0],
        **results,
        "stats.document": stats.longest[0],
        "stats.truncation": stats.truncation(4),
        "stats.bin": stats.histogram()[0],
        "stats.token": stats.most_common(1)[0],
        "stats.frequencies": stats.frequencies,
        "stats.skipped": stats.skipped,
        "set_bpe": model,
        "set_bpe.report": model.report,
    }


def run(*words):
    """The standard output of a command that succeeds."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            code = main([str(word) for word in words])
        except SystemExit as exit:
            code = exit.code
    assert not code, words
    return output.getvalue()


def flags(command):
    """Each flag in the help, and each choice that it lists, as in "--format=parquet"."""
    text = re.sub(r"\x1b\[[\d;]*m", "", run(command, "--help"))
    found = set()
    for heading in re.findall(r"^  (-\S.*?)(?:  |$)", text, re.MULTILINE):
        names = re.findall(r"(?:^| )(--?[a-z][\w-]*)", heading)
        found.update(names)
        for choices in re.findall(r"\{(.*?)\}", heading):
            found.update(f"{names[-1]}={choice}" for choice in choices.split(","))
    return sorted(found)


def key_paths(value, prefix=""):
    """The path of each key at any depth, as in "shards[].id"."""
    if isinstance(value, list):
        for item in value:
            yield from key_paths(item, f"{prefix}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            path = f"{prefix}.{key}".lstrip(".")
            yield path
            yield from key_paths(item, path)


def json_keys():
    """The keys of each kind of JSON output. The working folder holds the corpus and tokenizer."""
    tok = "-t tokenizer --workers 1 -q"
    commands = {
        "count": f"count {tok}",
        "count several": f"count {tok} -t tokenizer/tokenizer.json",
        "count sample": f"count {tok} --sample 0.9",
        "stats": f"stats {tok} --group-by kind --max-length 4",
        "stats several": f"stats {tok} -t tokenizer/tokenizer.json",
        "stats sample": f"stats {tok} --sample 0.9",
        "verify": f"verify {tok}",
        "train": "train --vocab-size 260 --workers 1 -q -o trained.json",
        "plan": "plan --min-shards 2",
        "tokenize": f"tokenize {tok} -o from-command",
    }
    printed = {k: run(*line.split(), "corpus.jsonl", "--json") for k, line in commands.items()}
    return {name: sorted(set(key_paths(json.loads(text)))) for name, text in printed.items()}


def figures(result):
    """The documented figures of saved statistics, as JSON values."""
    if hasattr(result, "items"):
        return {name: figures(one) for name, one in result.items()}
    if result.is_estimate:
        totals = [result.tokens, *result.interval, result.documents, result.bytes]
        return {"totals": totals, "sample": figures(result.sample)}
    names = "documents tokens bytes characters empty nulls min max vocab_size distinct_tokens"
    found = {name: getattr(result, name) for name in names.split()}
    found["longest"] = [list(document)[:3] for document in result.longest]
    found["most_common"] = [list(token)[:3] for token in result.most_common(3)]
    for name in ("by_group", "by_file", "by_size"):
        found[name] = {k: [v.documents, v.tokens] for k, v in getattr(result, name).items()}
    return found
