"""Make stored folders and plans what release 0.1.0 would have written here.

A file's identity holds its path, and a URL's its port. Plans and manifests hold digests of those.
This is a frozen copy of version 1's recipe for them, so it must not follow changes in the package.
Each use first checks that the recipe gives the digests that the release stored.
"""

import hashlib
import json
import shutil

from tests.compat import cases


def _read(path):
    return json.loads(path.read_bytes())


def _digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def _plan_of(stored, source):
    dataset = _digest([[source["identity"], {}]])
    shards = [
        shard
        | {
            "id": _digest(
                [dataset, *(shard[k] for k in ("ordinal", "examples", "tokens", "bytes"))]
            ),
            "ranges": [each | {"source": source["name"]} for each in shard["ranges"]],
        }
        for shard in stored["shards"]
    ]
    return stored | {"dataset": dataset, "shards": shards}


def _layout_digest(plan):
    return _digest(
        [[s["id"], [[r["start"], r["stop"]] for r in s["ranges"]]] for s in plan["shards"]]
    )


def _relocations(kind, name):
    """The stored plan, the source under its new name, and the plan of that."""
    stored = _read(cases.V1 / "plans" / f"{kind}.json")
    (old,) = _read(cases.V1 / f"folders/{kind}-nanogpt-half/__hfplug__/manifest.json")["sources"]
    assert _plan_of(stored, old) == stored
    new = {"name": name, "identity": old["identity"].replace(old["name"], name)}
    return stored, new, _plan_of(stored, new)


def _name_here(kind, corpus, server):
    """None for a source whose identity is the same everywhere."""
    source, _ = cases.open_source(kind, corpus, server)
    return source if isinstance(source, str) else None


def copy_plan(kind, target, corpus, server):
    shutil.copy(cases.V1 / "plans" / f"{kind}.json", target)
    if name := _name_here(kind, corpus, server):
        target.write_text(json.dumps(_relocations(kind, name)[2]))
    return target


def copy_folder(case, target, corpus, server):
    shutil.copytree(cases.V1 / "folders" / str(case), target)
    if name := _name_here(case.source, corpus, server):
        stored, source, plan = _relocations(case.source, name)
        manifest = _read(target / "__hfplug__/manifest.json")
        assert manifest["plan"]["digest"] == _layout_digest(stored)
        manifest["sources"], manifest["plan"]["digest"] = [source], _layout_digest(plan)
        (target / "__hfplug__/manifest.json").write_text(json.dumps(manifest))
        for path in (target / "__hfplug__").rglob("*"):
            if path.is_file():
                text = path.read_text()
                for old, new in zip(stored["shards"], plan["shards"], strict=True):
                    text = text.replace(old["id"], new["id"])
                path.write_text(text)
    return target
