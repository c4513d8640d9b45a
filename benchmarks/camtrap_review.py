"""How quick review.html is with 50,000 images, in headless Chromium.

Run as ``python -m benchmarks.camtrap_review``. The images are links to 60 real frames, in bursts of
five, with made-up labels. The same page with 500 images is the peer. Each is timed before any
review, and again with every image reviewed and kept in the browser's storage.
"""

from __future__ import annotations

import json
import os
import shutil
import sys
import tempfile
import time
import warnings
from pathlib import Path

import conservai_camtrap as camtrap
import numpy as np
import pandas as pd
from selenium.webdriver.support.wait import WebDriverWait

from benchmarks.measure import SHARED, report
from tests.export.browser import chromium, show

# From the key to the frame after its result is drawn, with the pause that a person would leave.
KEYSTROKES = """
const done = arguments[0], times = [];
for (let i = 0; i < 40; i++) {
  const [key, code] = [["1", "Digit1"], ["e", "KeyE"], ["z", "KeyZ"], ["Enter", "Enter"]][i % 4];
  const start = performance.now();
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, code, bubbles: true }));
  await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
  times.push(performance.now() - start);
  await new Promise((later) => setTimeout(later, 150));
}
done(times);
"""


def make_survey(folder: Path, count: int) -> None:
    random = np.random.default_rng(0)
    real = sorted((SHARED / "data/wildlife/nacti_ca01/images").iterdir())[:60]
    files = [f"Station {i // 500:03d}/DCIM/100RECNX/IMG_{i % 500:04d}.JPG" for i in range(count)]
    for i, file in enumerate(files):
        (folder / "images" / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / "images" / file).symlink_to(real[i % len(real)].resolve())
    seconds = pd.to_timedelta([i // 5 * 3600 + i % 5 for i in range(count)], "s")
    times = pd.DataFrame({"file": files, "timestamp": pd.Timestamp("2024-01-01") + seconds})
    times.to_csv(folder / "times.csv", index=False)
    box = {"category": "1", "conf": 0.9, "bbox": [0.31, 0.42, 0.25, 0.18]}
    answers = ([[str(i // 5 % 30), random.uniform(0.5, 1)]] for i in range(count))
    images = [{"file": f, "detections": [box | {"classifications": next(answers)}]} for f in files]
    names = {code: f"species number {code}" for code in range(30)}
    results = {"images": images, "classification_categories": names}
    (folder / "md.json").write_text(json.dumps(results))


def trial(folder: Path, count: int) -> dict[str, float]:
    make_survey(folder, count)
    seconds = {}

    def timed(name: str, action) -> None:
        start = time.perf_counter()
        action()
        seconds[name] = time.perf_counter() - start
        print(f"{count:,} images, {name}: {seconds[name]:.2f} s", flush=True)

    def run(**options) -> pd.DataFrame:
        given = {"results": folder / "md.json", "times": folder / "times.csv"}
        return camtrap.run(folder / "images", folder / "out", **given, **options)

    timed("run", run)
    page, saved = folder / "out/review.html", folder / "corrections.csv"
    with chromium(folder / "profile", hasattr(os, "geteuid") and os.geteuid() == 0) as driver:
        driver.set_script_timeout(120)
        behaviour = {"behavior": "allow", "downloadPath": str(folder)}
        driver.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)
        for state in ("unreviewed", "reviewed"):
            timed(f"open, {state}", lambda: open_page(driver, page))
            strokes = driver.execute_async_script(KEYSTROKES)
            seconds[f"key, {state}"] = float(np.median(strokes)) / 1000
            if state == "unreviewed":
                driver.execute_script("relabel(frames, shown); steps = []; keepSteps()")
        timed("save", lambda: driver.execute_script("save()"))
        for _ in range(300):
            if not saved.exists():
                time.sleep(0.1)
        if driver.find_element("id", "alert").is_displayed():
            raise SystemExit("The browser's storage did not hold every label.")
    timed("run with corrections", lambda: run(corrections=saved))
    if len(pd.read_csv(folder / "out/predictions.csv").query("reviewed")) != count:
        raise SystemExit("Some corrections were lost.")
    print(f"{count:,} images: a page of {page.stat().st_size / 1e6:.1f} MB")
    return seconds


def open_page(driver, page: Path) -> None:
    show(driver, page, 1280)
    WebDriverWait(driver, 120, 0.01).until(lambda _: driver.find_element("id", "progress").text)


def main() -> bool:
    if not shutil.which("chromium"):
        raise SystemExit("Install Chromium and its driver.")
    os.environ |= {"CONSERVAI_PROGRESS": "0", "SE_OFFLINE": "true", "SE_AVOID_STATS": "true"}
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        table = pd.DataFrame({n: trial(Path(folder, str(n)), n) for n in (500, 50_000)})
    print(f"Seconds\n{table.round(3)}")
    ratios = (table[50_000] / table[500]).filter(like="key")
    return report("A keystroke, against 500 images", ratios.max(), at_most=2)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
