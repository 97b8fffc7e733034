"""Draw samples from a GAN's run, as a table or as pictures."""

import argparse
import io

from erl.commands.flags import user_path, whole
from erl.errors import InputError

_MOST_ON_A_SHEET = 10_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=user_path, metavar="RUN", help="A run folder, or a model's file.")
    add("--count", type=whole(1), metavar="N", help="Default: 1000, or 64 on a sheet.")
    add("--to", type=user_path, metavar="FILE", help="A .csv for a table; a .png or .npy for pictures.")
    add("--seed", type=whole(0), default=0, metavar="N", help="Keys the samples (default: 0).")


def run(arguments: argparse.Namespace) -> int:
    import numpy as np

    from erl.data.coding import Coder
    from erl.data.gan.generator import Generator
    from erl.data.model import load_model, tree_of
    from erl.data.pictures import sheet
    from erl.data.tables import table_bytes
    from erl.deploy.model_scoring import data_file_of, options_of
    from erl.deploy.targets import beside, prepare_target
    from trackers.files import write_atomically

    model, source = load_model(arguments.source), arguments.source
    if not isinstance(model, Generator):
        raise InputError(f"{source} holds a supervised model, which draws no samples. Use `erl predict`.")
    coder, options = Coder(tree_of(model)["coder"]), options_of(model)
    suffixes = [".png", ".npy"] * bool(coder.shape) + [".csv", ".tsv", ".txt"] * bool(coder.columns)
    target = arguments.to or beside(source, f"samples{suffixes[0]}")
    prepare_target(target, suffixes, data_file_of(model))
    suffix = target.suffix.lower()
    count = arguments.count or (64 if suffix == ".png" else 1000)
    if suffix == ".png" and count > _MOST_ON_A_SHEET:
        raise InputError(f"A sheet holds {_MOST_ON_A_SHEET:,} pictures at most. Write more to a .npy file.")
    samples = model.sample(count, arguments.seed)
    if suffix in (".png", ".npy") and coder.columns:
        samples = samples[coder.names]  # without any identifiers
    if suffix == ".png":
        content = sheet(coder.shades(np.asarray(samples)))
    elif suffix == ".npy":
        np.save(file := io.BytesIO(), np.asarray(samples).reshape(count, *coder.shape))
        content = file.getvalue()
    else:
        content = table_bytes(samples, options.dialect.for_file(target), coder.decimals())
    write_atomically(target, content)
    print(f"Wrote {count:,} samples to {target}")
    return 0
