"""How long is it from a key on the labelling page until the next row is painted?

    python -m benchmarks.speed.page_latency --data DATA [--cases NAME...]

In Chromium, a script types 100 true labels and presses Enter, with 0.1 s after each, so
refits run all the while. The server, the browser and the script share the machine. The
first row is timed from the start of the process. Each case is one run:

- banking77: 10,003 messages, with cached MiniLM features.
- images: 25,000 pictures of 64 by 64. To save the first pass, the cache is filled with
  random features as wide as the default model's. A full cache never loads its model.
- uncached: 20,000 photos of 1600 by 1200, an empty cache and the default model, which
  must have been downloaded. Labelling starts at once, while features are made. The
  photos are 50 of the pictures, enlarged, in copies whose bytes differ (1.5 GB).

This needs Playwright.

Data: Banking77 (PolyAI) and cats and dogs (Elson et al. 2007). For the addresses, see
features.py and images.py in shared/.
"""

import io
import os
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.command_user import make_banking77, make_cats_dogs
from benchmarks.shared.page_user import (
    Server,
    browser_page,
    next_row,
    state,
    type_label,
    wait_for_features,
    wait_until_saved,
)
from benchmarks.shared.results import saved_output
from benchmarks.shared.timing import machine
from benchmarks.shared.untrained_models import save_image_model
from skbayes_al.embedding import _base, _image
from skbayes_al.labeling import Job, Session

CASES = ("banking77", "images", "uncached")
PAUSE_SECONDS = 0.1
# A task queued from an animation frame runs once that frame has been painted.
PAINTED = """async () => {
    await document.querySelector("#stage img")?.decode();
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
}"""
STOPWATCH = """async () => {
    const {app} = await import("/static/server.js");
    const stage = document.querySelector("#stage");
    const until = async (test) => {
        while (!test()) await new Promise((resolve) => setTimeout(resolve, 2));
    };
    window.laps = [];
    addEventListener("keydown", async ({key, timeStamp}) => {
        if (key !== "Enter") return;
        const [last, lap] = [stage.dataset.id, {busy: app.state.busy}];
        await until(() => stage.dataset.id && stage.dataset.id !== last);
        await (PAINTED)();
        lap.shown = performance.now() - timeStamp;
        await until(() => !app.outbox.some(({id}) => id === last));
        lap.saved = performance.now() - timeStamp;
        laps.push({...lap, fit: app.state.learnt});
    }, true);
}""".replace("PAINTED", PAINTED)


def prepare(case: str, source: Path, work: Path) -> dict[str, str]:
    """Make a case's data and fill its cache. Return each row's true label."""
    if case == "banking77":
        messages, intents = make_banking77(source, work)
        Session(Job(messages)).embed()
        return intents
    if case == "uncached":
        return make_photos(*make_cats_dogs(source, work, 50), work / "photos")
    pets, kinds = make_cats_dogs(source, work, 25_000)
    cache_random_features(pets, work)
    return kinds


def cache_random_features(pets: Path, work: Path) -> None:
    def random_job(version, keys, *_):
        def draw(rows, *_):
            return rng.normal(size=(len(rows), 384)).astype(np.float32)

        return _base.Work(version, keys, np.atleast_1d, draw)

    rng, model = np.random.default_rng(0), save_image_model(work / "model")
    time.sleep(3)  # the cache reads files that have only just changed once more
    with (
        mock.patch.dict(os.environ, with_cache(work / "cache")),
        mock.patch.object(_image, "Work", random_job),
    ):
        _image.ImageEmbedder(str(model)).transform(sorted(pets.iterdir()))


def make_photos(pets: Path, kinds: dict[str, str], folder: Path) -> dict[str, str]:
    folder.mkdir()
    truth = {}
    for name in kinds:
        Image.open(pets / name).resize((1600, 1200)).save(file := io.BytesIO(), "JPEG")
        for copy in range(400):
            (folder / f"{copy}-{name}").write_bytes(file.getvalue() + b"%d" % copy)
            truth[f"{copy}-{name}"] = kinds[name]
    return truth


def measure(page, case: str, source: Path, n_labels: int) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        truth = prepare(case, source, work := Path(folder))
        words, env = [work / "messages.csv"], None
        if case == "images":
            words = [work / "25000-pets", "--model", work / "model"]
            env = with_cache(work / "cache")
        elif case == "uncached":
            words, env = [work / "photos"], with_cache(work / "cache")
        start = time.perf_counter()
        with Server(*words, "--labels", f"{folder}/labels.csv", env=env) as server:
            page.goto(server.url)
            row = next_row(page)
            page.evaluate(PAINTED)
            first = time.perf_counter() - start
            if case != "uncached":
                wait_for_features(page)
            page.evaluate(STOPWATCH)
            for _ in range(n_labels):
                type_label(page, truth[row], PAUSE_SECONDS)
                row = next_row(page, row)
                time.sleep(PAUSE_SECONDS)
            wait_until_saved(page)
            laps, last = pd.DataFrame(page.evaluate("laps")), state(page)
            page.goto("about:blank")
    if last["errors"]:
        raise SystemExit(f"The model failed: {last['errors']}")
    return {
        "first_row_s": first,
        "keys": len(laps),
        "refits_seen": laps["fit"].nunique(),
        "share_during_refit": laps["busy"].mean(),
        "median_ms": laps["shown"].median(),
        "p95_ms": np.percentile(laps["shown"], 95),
        "max_ms": laps["shown"].max(),
        "saved_p95_ms": np.percentile(laps["saved"], 95),
        "rows_embedded": last["rows"] - last["pending"],
    }


def with_cache(folder: Path) -> dict[str, str]:
    """Move the cache of features, and leave the pretrained models where they are."""
    usual = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    hub = {"HF_HOME": str(usual / "huggingface")}
    return hub | dict(os.environ) | {"XDG_CACHE_HOME": str(folder)}


def main() -> None:
    parser = make_parser(__doc__, __file__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--labels", type=int, default=100)
    args = parser.parse_args()
    for case in args.cases:
        with browser_page() as page:
            found = pd.Series(measure(page, case, args.data, args.labels))
        with saved_output(args.out / f"{case}.txt"):
            print(machine(), found.round(2).to_string(), sep="\n")


if __name__ == "__main__":
    main()
