import json
import shutil

from support import cli


def faults(store):
    result = cli("verify", store, "--format", "json")
    found = {store / row["file"]: row["problem"] for row in json.loads(result.out)}
    assert result.status == bool(found)
    return found


def test_a_sound_store_passes(store):
    (min(store.glob("*/seed-1")) / ".DS_Store").touch()
    assert "9 records" in cli("verify", store).out
    assert faults(store) == {}


def test_every_fault_is_named(store):
    runs = sorted(store.glob("*/seed-*"))
    (runs[0] / "run.json").write_text('{"form')
    truncated = runs[1] / "scores.parquet"
    truncated.write_bytes(truncated.read_bytes()[:-1])
    (runs[2] / "history.parquet").unlink()
    (runs[3] / "artifacts/weights.safetensors").unlink()
    (added := min(runs[4].glob("added-*/scores.parquet"))).write_bytes(b"other")
    (runs[5] / "notes.txt").touch()
    newer = json.loads((runs[6] / "run.json").read_text()) | {"format": 99}
    (runs[6] / "run.json").write_text(json.dumps(newer))
    moved = runs[7].rename(runs[7].with_name("seed-9"))
    shutil.rmtree(runs[8] / "artifacts")
    (store / "store.json").write_text("")
    expected = {
        runs[0] / "run.json": "damaged",
        truncated: "truncated",
        runs[2] / "history.parquet": "missing",
        runs[3] / "artifacts/weights.safetensors": "missing",
        added: "changed",
        runs[5] / "notes.txt": "stray",
        runs[6] / "run.json": "format 99",
        moved / "run.json": "misplaced",
        store / "store.json": "damaged",
    }
    found = faults(store)
    assert found.keys() == expected.keys()
    assert all(word in found[file] for file, word in expected.items())


def test_a_folder_without_records_does_not_pass(tmp_path):
    assert cli("verify", tmp_path).status == 2
