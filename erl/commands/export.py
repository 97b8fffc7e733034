"""Write a run's champion in a form that other programs read."""

import argparse
import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from erl.commands.flags import add_trust_flag, user_path
from erl.errors import InputError, require_extra

if TYPE_CHECKING:
    from erl.policies.policy import Policy


def _onnx(source: Path, target: Path, env: str | None, trust: bool) -> str:
    require_extra("onnx", "Exporting to ONNX", "onnx", "onnxruntime")
    from erl.data.loading import holds_model, load_model
    from erl.policies.policy import load_policy

    if holds_model(source):
        from erl.deploy.onnx_data_model import write_model_onnx

        return write_model_onnx(load_model(source, trust=trust), target)
    return _policy_as_onnx(load_policy(source, trust=trust), target)


def _warn_of_broken_limits(policy: "Policy") -> None:
    if broken := [each["constraint"] for each in policy.info.get("constraints", ()) if not each["kept"]]:
        logging.getLogger("erl").warning("This policy does not keep %s.", " or ".join(broken))


def _policy_as_onnx(policy: "Policy", target: Path) -> str:
    require_extra("onnx", "Exporting to ONNX", "onnx", "onnxruntime")
    from erl.deploy.export_checks import PROBES
    from erl.deploy.onnx_export import write_onnx

    _warn_of_broken_limits(policy)
    difference = write_onnx(policy, target)
    return (
        f"On {PROBES} observations, onnxruntime is within {difference:.1g} of the engine, "
        "as a share of the action range."
    )


def _header(source: Path, target: Path, env: str | None, trust: bool) -> str:
    from erl.data.loading import holds_model
    from erl.policies.policy import load_policy

    if holds_model(source):
        raise InputError(
            f"{source} holds a model of data, and a C header holds only a policy. Export to ONNX."
        )
    return _policy_as_header(load_policy(source, trust=trust), target)


def _policy_as_header(policy: "Policy", target: Path) -> str:
    from erl.deploy.c_export import write_header
    from erl.deploy.export_checks import PROBES

    _warn_of_broken_limits(policy)
    difference = write_header(policy, target)
    return (
        f"Compiled, it is within {difference:.1g} of the engine on {PROBES} observations, "
        "as a share of the action range."
    )


def _placement(source: Path, target: Path, env: str | None, trust: bool) -> str:
    from erl.deploy.placement_map import write_map

    return write_map(source, target, env, trust)


# By the suffix of --to. Each takes a run folder or policy file, the target, --env and --trust.
# It returns a remark.
WRITERS: dict[str, Callable[[Path, Path, str | None, bool], str]] = {
    ".onnx": _onnx,
    ".h": _header,
    ".csv": _placement,
}
_POLICY_WRITERS = {".onnx": _policy_as_onnx, ".h": _policy_as_header}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("policy", type=user_path, help="A run folder or a policy file.")
    text = f"Its ending picks the format: {', '.join(WRITERS)}. Default: policy.onnx beside the policy."
    parser.add_argument("--to", type=user_path, metavar="FILE", help=text)
    parser.add_argument("--cell", metavar="I,J", help="For a map-elites run: this cell, not the champion.")
    parser.add_argument("--env", metavar="ENV", help="For a map: your own placement environment.")
    add_trust_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    from erl.deploy.targets import prepare_target
    from erl.policies.archive import load_archive

    source: Path = arguments.policy
    if not source.exists():
        raise InputError(f"There is nothing at {source}. Give a run folder or a policy file.")
    name = "policy" if arguments.cell is None else "-".join(["cell", *re.findall(r"\d+", arguments.cell)])
    target = arguments.to or (source / f"{name}.onnx" if source.is_dir() else source.with_suffix(".onnx"))
    prepare_target(target, WRITERS)
    if arguments.cell is None:
        remark = WRITERS[target.suffix.lower()](source, target, arguments.env, arguments.trust)
    elif write := _POLICY_WRITERS.get(target.suffix.lower()):
        remark = write(load_archive(source, trust=arguments.trust).policy(arguments.cell), target)
    else:
        raise InputError("Only the champion has a placement. Leave --cell out, or export to ONNX or C.")
    print(f"Wrote {target}. {remark}".rstrip())
    return 0
