#!/usr/bin/env python3
"""Enters suites' results in docs/kernelbench.csv, draws its plot, and prints each class's figures.

    benchmarks/kernelbench_table.py [SUITE_OUTPUT...]

A problem's row replaces the one that it had for that back end. A problem that did not pass is only named.
"""

import argparse
import csv
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any

Row = dict[str, str]

TABLE = Path(__file__).parents[1] / "docs/kernelbench.csv"
WIDTH, HEIGHT, MARGIN, GAP = 960, 330, 44, 14
NO_VERDICT = "out of memory"
LOWEST, HIGHEST, TIE = 0.5, 64, 0.97


def rows_of(output: Path) -> Iterator[Row]:
    for path in output.glob("results/*/*.json"):
        result = json.loads(path.read_text())
        name, evaluation = result["id"], result["evaluation"]
        if evaluation["verdict"] != "passed":
            print(f"{name}: {evaluation['verdict']}")
            continue
        case = evaluation["cases"][0]
        timed, speedups = case["benchmark"], case["benchmark"]["speedup"]
        searched = speedups.get("with_cudnn_benchmark")
        yield {
            "problem": name,
            "class": "network" if name.startswith("level3") else evaluation["class"],
            "backend": result["conditions"].get("backend", "cuda"),
            "card": result["device_name"].split()[1],
            **{
                f"{column}_us": f"{timed[key]['median_us']:.1f}" if timed[key] else ""
                for column, key in (("module", "kernel"), ("eager", "eager"), ("compile", "compile"))
            },
            "speedup": f"{speedups['faster']['ratio']:.3f}",
            "with_cudnn_benchmark": f"{searched['ratio']:.3f}" if searched else "",
            "module_peak_bytes": str(timed["kernel"]["peak_bytes"]),
            "eager_peak_bytes": str(timed["eager"]["peak_bytes"]),
            "generated_share": f"{generated_share(timed['kernel'], evaluation['generated']):.2f}",
            "collapsed": str(int(evaluation["generated"]["collapsed"])),
            "passes_harness": "",
        }


def enter_verdicts(path: Path, rows: list[Row]) -> None:
    verdicts = json.loads(path.read_text()) if path.exists() else {}
    for row in rows:
        if row["backend"] == "cuda" and verdicts.get(row["problem"], NO_VERDICT) != NO_VERDICT:
            row["passes_harness"] = str(int(verdicts[row["problem"]] == "passed"))


def generated_share(timing: dict[str, Any], module: dict[str, Any]) -> float:
    launches = timing["activities"]
    own = sum(each["duration_us"] for each in launches if each["name"] in module["kernels"])
    return float(own / sum(each["duration_us"] for each in launches))


def by_class(rows: list[Row]) -> dict[str, list[Row]]:
    classes = defaultdict(list)
    for row in rows:
        suffix = "" if row["backend"] == "cuda" else f" in {row['backend']}"
        classes[f"{row['problem'].partition('/')[0]} {row['class']}{suffix}"].append(row)
    return {name: sorted(own, key=lambda row: float(row["speedup"])) for name, own in sorted(classes.items())}


def cards_of(rows: list[Row]) -> str:
    return " and ".join(sorted({row["card"] for row in rows}))


def summary_of(rows: list[Row]) -> str:
    def mean(column: str, among: list[Row]) -> str:
        ratios = [float(row[column]) for row in among if row[column]]
        return f"{geometric_mean(ratios):.2f} of {len(ratios)}" if ratios else "not measured"

    whole = [row for row in rows if row["collapsed"] == "0"]
    verdicts = [int(row["passes_harness"]) for row in rows if row["passes_harness"]]
    above = [row for row in rows if int(row["module_peak_bytes"]) > int(row["eager_peak_bytes"])]
    ends = [f"{row['problem']} {row['speedup']}" for row in (rows[0], rows[-1])]
    share = fmean(float(row["generated_share"]) for row in rows)
    return (
        f"{cards_of(rows)}: mean {mean('speedup', whole)}, with the collapsed {mean('speedup', rows)}, "
        f"with cudnn.benchmark {mean('with_cudnn_benchmark', whole)}\n"
        f"  from {' to '.join(ends)}\n"
        f"  {share:.0%} in generated kernels, {len(above)} above eager's memory, "
        f"{sum(verdicts)} of {len(verdicts)} pass KernelBench's harness"
    )


def plot_of(classes: dict[str, list[Row]]) -> str:
    def height_of(ratio: float) -> float:
        share = math.log(min(max(ratio, LOWEST), HIGHEST) / LOWEST) / math.log(HIGHEST / LOWEST)
        return round(HEIGHT - MARGIN - share * (HEIGHT - 1.5 * MARGIN), 1)

    parts = [f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>']
    for ratio in (2.0**power for power in range(-1, 7)):
        y = height_of(ratio)
        parts.append(f'<path d="M{MARGIN} {y}H{WIDTH}" stroke="{"#222" if ratio == 1 else "#ddd"}"/>')
        parts.append(f'<text x="{MARGIN - 6}" y="{y + 4}" text-anchor="end">{ratio:g}x</text>')
    step = (WIDTH - MARGIN - GAP * len(classes)) / sum(map(len, classes.values()))
    x = MARGIN + GAP / 2
    for name, rows in classes.items():
        labels = [*name.split(), cards_of(rows)]
        for line, label in enumerate(labels):
            place = f'x="{x + step * len(rows) / 2:.1f}" y="{HEIGHT - 30 + 13 * line}"'
            parts.append(f'<text {place} text-anchor="middle">{label}</text>')
        for ratio in (float(row["speedup"]) for row in rows):
            paint = f'stroke="{"#c0392b" if ratio < TIE else "#2a6fb0"}" stroke-width="{0.8 * step:.1f}"'
            parts.append(f'<path d="M{x + step / 2:.1f} {height_of(1)}V{height_of(ratio)}" {paint}/>')
            x += step
        x += GAP
    frame = f'viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("outputs", nargs="*", type=Path)
    rows = list(csv.DictReader(TABLE.read_text().splitlines()))
    for output in parser.parse_args().outputs:
        rows += rows_of(output)
        enter_verdicts(output / "harness.json", rows)
    latest = {(row["backend"], *map(int, re.findall(r"\d+", row["problem"])[:2])): row for row in rows}
    rows = [latest[key] for key in sorted(latest)]
    with TABLE.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    TABLE.with_suffix(".svg").write_text(plot_of(by_class([row for row in rows if row["backend"] == "cuda"])))
    for name, own in by_class(rows).items():
        print(f"{name}, {summary_of(own)}")


if __name__ == "__main__":
    main()
