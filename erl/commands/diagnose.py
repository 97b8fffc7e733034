"""Say why a run is not learning, and what to try next."""

import argparse
import json

from erl.commands.flags import user_path
from erl.commands.train import program_name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=user_path, help="The run folder. The run may still be going.")
    parser.add_argument("--json", action="store_true", help="Print the summary and the findings as JSON.")


def run(arguments: argparse.Namespace) -> int:
    from erl.runs.diagnosing import diagnose

    diagnosis, program = diagnose(arguments.folder), program_name()
    findings = [
        {name: getattr(each, name) for name in ("kind", "headline", "evidence")}
        | {"advice": each.remedy.advice, "command": diagnosis.command(each, program)}
        for each in diagnosis.findings
    ]
    as_json = json.dumps({"summary": diagnosis.summary, "findings": findings})
    print(as_json if arguments.json else diagnosis.report(program))
    return 0
