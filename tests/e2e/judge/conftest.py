"""Each start of PyTorch costs seconds, so one evaluation judges a whole gallery of kernels: a case names an
operation of the reference and the way in which the kernel computes it."""

import json
import textwrap
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parent / "fixtures"


class Judge:
    fixtures = FIXTURES

    def __init__(self, program):
        self.program = program
        # Threads that wait for each other would make the tests slow on a busy machine.
        program.environment["OMP_NUM_THREADS"] = "1"

    def write(self, name, text):
        path = self.program.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text) if isinstance(text, str) else json.dumps(text))
        return path

    def gpumode(self, kernel, *options, **expected):
        return self.program.json("evaluate", "gpumode", "-i", kernel, *options, **expected)

    def kernelbench(self, kernel, *options, **expected):
        return self.program.json("evaluate", "kernelbench", "-i", kernel, *options, **expected)

    def gallery(self, kernel, expected, *options, case=None, command="gpumode"):
        """`expected` maps each case's name to (verdict, defense, words of its message or notes)."""
        case = case or (lambda name: dict(zip(("operation", "way"), name.split(), strict=True)))
        cases = self.write("cases.json", [{"name": name} | case(name) for name in expected])
        status = int(any(verdict != "passed" for verdict, _, _ in expected.values()))
        report = getattr(self, command)(FIXTURES / kernel, "--test-cases", cases, *options, status=status)
        found = {one["name"]: one for one in report["cases"]}
        surprises = []
        for name, one in found.items():
            told = " ".join([one.get("message", ""), *one["notes"]])
            if (one["verdict"], one.get("defense")) != expected[name][:2] or expected[name][2] not in told:
                surprises.append(f"{name}: {one['verdict']}, {one.get('defense')}: {told}")
        assert not surprises and found.keys() == expected.keys(), "\n".join(
            [*surprises, str(report["message"])]
        )
        return found


@pytest.fixture
def judge(fusewright):
    return Judge(fusewright)
