"""Changes a saved model, as someone else might have."""

import io
import json
import tarfile


def repack(path, *extra, **changes):
    """`extra` are members with their content. `changes` are to meta.json or config.json, by stem."""
    with tarfile.open(path) as archive:
        members = [(member, archive.extractfile(member).read()) for member in archive]
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for each, content in [*members, *extra]:
            if change := changes.get(each.name.removesuffix(".json")):
                content = json.dumps(change(json.loads(content))).encode()
            each.size = len(content)
            archive.addfile(each, io.BytesIO(content))


def member(name, content=b"", **fields):
    info = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content


def with_config(run, change):
    (run / "config.json").write_text(json.dumps(change(json.loads((run / "config.json").read_text()))))
    repack(run / "model.tar.gz", config=change)
