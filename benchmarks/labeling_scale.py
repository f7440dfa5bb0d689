"""Time and peak memory of ``skbayes-al suggest`` on cached features, in new processes.

``--data`` holds the cats and dogs of ``labeling.py``. To keep the first pass short,
the cache is filled by an untrained one-layer ViT as wide as the default model. A run
on a full cache never loads the model. ``--work`` keeps the pictures and the cache, so
that a second run goes straight to the timing. This needs Linux or macOS.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from labeling_user import RESULTS, User, make_cats_dogs

SIZES = (2500, 25_000)


def make_model(folder: Path) -> None:
    import torch
    from transformers import ViTConfig, ViTModel

    torch.manual_seed(0)
    config = ViTConfig(
        hidden_size=384,
        num_hidden_layers=1,
        num_attention_heads=6,
        intermediate_size=32,
        image_size=182,
        patch_size=91,
    )
    ViTModel(config).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(
        json.dumps({"image_mean": [0.5] * 3, "image_std": [0.5] * 3})
    )


def prepare(source: Path, work: Path) -> None:
    """Fill the cache, and label 100 pictures of each folder."""
    make_model(work / "model")
    made = {size: make_cats_dogs(source, work, size) for size in SIZES}
    time.sleep(3)  # the cache reads files that have only just changed once more
    for size, (data, truth) in made.items():
        User(data, truth, work / str(size), "--model", work / "model").label("-n", 100)


def measure(work: Path, size: int) -> tuple[float, float]:
    """Return the seconds and the peak resident MB of one round."""
    command = [
        *(sys.executable, "-m", "skbayes_al", "suggest", work / f"{size}-pets"),
        *("--labels", work / str(size) / "0.csv", "--model", work / "model"),
        *("--out", work / "next.csv"),
    ]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("suggest failed.")
    megabyte = 1e6 if sys.platform == "darwin" else 1e6 / 1024
    return time.perf_counter() - start, usage.ru_maxrss / megabyte


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path)
    parser.add_argument("--prepare", action="store_true", help="only fill --work")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = (args.work or Path(folder)).absolute()
        os.environ["XDG_CACHE_HOME"] = str(work / "cache")
        if args.prepare:
            return prepare(args.data, work)
        if not (work / "model").exists():
            # Apart, because a child's peak memory starts from its parent's.
            flags = ["--data", args.data, "--work", work, "--prepare"]
            subprocess.run([sys.executable, __file__, *flags], check=True)
        runs = [(size, *measure(work, size)) for _ in range(3) for size in SIZES]
    frame = pd.DataFrame(runs, columns=["images", "seconds", "peak_mb"])
    medians = frame.groupby("images").median().round(1)
    RESULTS.mkdir(exist_ok=True)
    medians.to_csv(RESULTS / "scale.csv")
    print(medians)


if __name__ == "__main__":
    main()
