"""Wall time of whole fits through each interface, on planted features, as Markdown.

python benchmarks/speed.py [--items 2000,200000]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_blobs

BIN, ROOT = Path(sys.executable).parent, Path(__file__).parents[1]
WIDTH, CLASSES = 128, 12
FIT = f"""
import numpy, labelquorum
labelquorum.QuorumClassifier({CLASSES}).fit(numpy.load("features.npy"))
"""


def timed(command, folder, store):
    start, environment = time.perf_counter(), os.environ | {"MLFLOW_TRACKING_URI": store}
    subprocess.run(command, cwd=folder, env=environment, check=True, stdout=sys.stderr)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", default="2000,200000")
    print("| items | `labelquorum run` | `kedro run` | Python | stages of `kedro run` |")
    print("| --- " * 5 + "|")
    for n in map(int, parser.parse_args().items.split(",")):
        with tempfile.TemporaryDirectory() as name:
            folder, store = Path(name), f"sqlite:///{name}/mlflow.db"
            features, _ = make_blobs(n, WIDTH, centers=CLASSES, cluster_std=20, random_state=0)
            np.save(folder / "features.npy", features.astype(np.float32))
            pd.DataFrame({"id": range(n)}).to_parquet(folder / "items.parquet")
            parameters = f"data={folder},out={folder}/out,classes={CLASSES}"
            commands = [
                ([BIN / "labelquorum", "run", ".", "--out", "out", f"--classes={CLASSES}"], folder),
                ([BIN / "kedro", "run", "--params", parameters], ROOT),
                ([sys.executable, "-c", FIT], folder),
            ]
            cells = [f"{timed(*command, store):.1f} s" for command in commands]
            stages = json.loads((folder / "out/latest/metrics.json").read_text())["seconds"]
            cells.append(", ".join(f"{stage} {spent:.1f}" for stage, spent in stages.items()))
            print(f"| {n:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
