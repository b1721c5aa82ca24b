"""Training commands give the same ids and loss under `hfplug run`."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from datasets import Dataset
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

import hfplug
from tests.references import HUB

TEXTS = [f"Sentence {n} is naïve, and says 日本語 " * (1 + n % 3) for n in range(8)]
RUN = [sys.executable, "-m", "hfplug", "run", "--"]
RANK = """
import json, sys, datasets, transformers, trl
tokenizer = transformers.AutoTokenizer.from_pretrained("model")
config = trl.SFTConfig("out", use_cpu=True, bf16=False, report_to="none", max_length=20)
rows = datasets.load_from_disk("rows")
trainer = trl.SFTTrainer("model", config, train_dataset=rows, processing_class=tokenizer)
found = trainer.train_dataset["input_ids"], type(tokenizer("a").encodings[0]).__module__
with open(f"rank-{config.process_index}.json", "w") as file:
    json.dump([list(found[0]), found[1], config.world_size], file)
trainer.accelerator.wait_for_everyone()
trainer.accelerator.end_training()
"""


@pytest.fixture
def tokenizer(tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(HUB["gpt2"])
    tokenizer.save_pretrained(tmp_path / "model")
    return tokenizer


@pytest.fixture
def model(tmp_path, tokenizer):
    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(n_layer=1, n_head=1, n_embd=8)).eval()
    model.save_pretrained(tmp_path / "model")
    return model


def run(folder, *command):
    settings = {
        "PYTHONPATH": str(Path(hfplug.__file__).parent.parent),
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_DATASETS_CACHE": str(folder / "datasets"),
        "HFPLUG_CACHE": str(folder / "tables"),
        "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
    }
    done = subprocess.run(
        command, cwd=folder, env=os.environ | settings, capture_output=True, text=True
    )
    assert done.returncode == 0 and "FallbackWarning" not in done.stderr, done.stderr


def test_trl_sft_trains_to_the_same_loss_and_weights(model, tmp_path):
    (tmp_path / "data").mkdir()
    lines = [json.dumps({"text": text}) for text in TEXTS]
    (tmp_path / "data" / "train.jsonl").write_text("\n".join(lines))
    (tmp_path / "sft.yaml").write_text(
        "{model_name_or_path: model, dataset_name: data, max_steps: 2, logging_steps: 1, "
        "per_device_train_batch_size: 4, use_cpu: true, bf16: false, report_to: none}"
    )
    options = ["--config", "sft.yaml", "--output_dir"]
    run(tmp_path, sys.executable, "-m", "trl.scripts.sft", *options, "plain")  # as `trl sft` does
    assert not (tmp_path / "tables").exists()
    run(tmp_path, *RUN, Path(sys.executable).with_name("trl"), "sft", *options, "fast")
    assert any((tmp_path / "tables").iterdir())  # which only the engine's first call builds

    def outcome(name):
        state = json.loads((tmp_path / name / "checkpoint-2" / "trainer_state.json").read_text())
        files = ("model.safetensors", "tokenizer.json", "tokenizer_config.json")
        steps = [(step["loss"], step["num_tokens"]) for step in state["log_history"]]
        return steps, [(tmp_path / name / file).read_bytes() for file in files]

    assert outcome("fast") == outcome("plain") and len(outcome("fast")[0]) == 2
    for file in (tmp_path / "fast" / "checkpoint-2").iterdir():
        assert b"hfplug" not in file.read_bytes(), file


def test_both_ranks_of_torchrun_share_one_prepared_dataset(model, tokenizer, tmp_path):
    (tmp_path / "rank.py").write_text(RANK)
    Dataset.from_dict({"text": TEXTS}).save_to_disk(tmp_path / "rows")
    with socket.create_server(("127.0.0.1", 0)) as free:
        place = ["--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"]
    torchrun = Path(sys.executable).with_name("torchrun")
    run(tmp_path, *RUN, torchrun, "--nproc-per-node=2", *place, "rank.py")

    expected = [tokenizer(text + tokenizer.eos_token).input_ids[:20] for text in TEXTS]
    for rank in range(2):
        ids, module, ranks = json.loads((tmp_path / f"rank-{rank}.json").read_text())
        assert (ids, ranks) == (expected, 2) and module.startswith("hfplug.")
    assert len(list((tmp_path / "rows").glob("cache-*.lock"))) == 1  # which hfplug's pass takes
