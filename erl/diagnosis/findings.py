"""Findings, their remedies, and how they are put into words."""

import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from erl.errors import shell_word

_WIDTH = 100


@dataclass(frozen=True)
class Remedy:
    """What to do, and why. `train` starts a new run like this one, and `diagnose` waits for a live one."""

    advice: str
    action: Literal["train", "resume", "diagnose"]
    changes: dict[str, Any] = field(default_factory=dict)

    def command(self, folder: Path, program: str = "erl") -> str:
        words = ["--config", folder / "config.toml"] if self.action == "train" else [self.action, folder]
        for name, value in self.changes.items():
            values = [] if value is True else value if isinstance(value, list) else [value]
            words += [f"--{name.replace('_', '-')}", *values]
        return " ".join([program, *map(shell_word, words)])

    def python(self, folder: Path, objects: tuple[str, ...]) -> str:
        """`run` is what `erl.train` returned."""
        changes = "".join(f", {name}={value!r}" for name, value in self.changes.items())
        if self.action == "resume":
            changes += "".join(f", {name}=run.config.{name}" for name in objects)
        if self.action == "train":
            return f"erl.train(run.config.replace(out=None{changes}))"
        return f"erl.{self.action}({str(folder)!r}{changes})"


@dataclass(frozen=True)
class Finding:
    """`kind` is a fixed name for programs. The rest is for people."""

    kind: str
    headline: str
    evidence: str
    remedy: Remedy


@dataclass(frozen=True)
class Diagnosis:
    """`summary` says how the run stands. Causes come before their symptoms in `findings`.

    `objects` are the settings that were given as Python objects, which no command line can name.
    """

    folder: Path
    summary: str
    findings: tuple[Finding, ...] = ()
    objects: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.report()

    def report(self, program: str = "erl") -> str:
        return f"{_wrapped(self.summary)}\n\n{self.findings_text(program) or 'Nothing was found wrong.'}"

    def findings_text(self, program: str | None = "erl") -> str:
        """Without a `program`, the commands are in Python. No command is wrapped, so each can be pasted."""
        paragraphs, remedies = [], [each.remedy for each in self.findings]
        for index, finding in enumerate(self.findings):
            remedy = finding.remedy
            lines = [f"{index + 1}. {finding.headline}", _wrapped(finding.evidence, 3)]
            if (first := remedies.index(remedy)) < index:
                lines.append(f"   Try the command under {first + 1}.")
            else:
                lines += [_wrapped(remedy.advice, 3), f"     {self.command(finding, program)}"]
            paragraphs.append("\n".join(lines))
        return "\n\n".join(paragraphs)

    def command(self, finding: Finding, program: str | None = "erl") -> str:
        if program is None or (self.objects and finding.remedy.action != "diagnose"):
            return finding.remedy.python(self.folder, self.objects)
        return finding.remedy.command(self.folder, program)


def _wrapped(text: str, indent: int = 0) -> str:
    lines = textwrap.wrap(text, _WIDTH - indent, break_long_words=False, break_on_hyphens=False)
    return "\n".join(" " * indent + line for line in lines)


def number(value: float) -> str:
    return f"{value:z,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:z.3g}"
