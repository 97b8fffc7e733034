"""Draw samples from a GAN's run, as a table or as pictures."""

import argparse
import io

from erl.commands.flags import user_path, whole
from erl.errors import InputError

_MOST_IN_A_PNG = 10_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=user_path, metavar="RUN", help="A run folder, or a model's file.")
    add("--count", type=whole(1), metavar="N", help="Default: 1000, or 64 in a PNG file.")
    add("--to", type=user_path, metavar="FILE", help="A .csv for a table; a .png or .npy for pictures.")
    add("--seed", type=whole(0), default=0, metavar="N", help="The random seed (default: 0).")


def run(arguments: argparse.Namespace) -> int:
    import numpy as np

    from erl.data.gan.model import Generator
    from erl.data.loading import load_model
    from erl.data.pictures import picture_grid_png
    from erl.deploy.model_data import data_file_of
    from erl.deploy.targets import beside, prepare_target
    from erl.tables import table_bytes
    from trackers.files import write_atomically

    model, source = load_model(arguments.source), arguments.source
    if not isinstance(model, Generator):
        raise InputError(f"{source} holds a supervised model, which draws no samples. Use `erl predict`.")
    coder = model.coder
    suffixes = [".png", ".npy"] * bool(coder.shape) + [".csv", ".tsv", ".txt"] * bool(coder.columns)
    target = arguments.to or beside(source, f"samples{suffixes[0]}")
    prepare_target(target, suffixes, data_file_of(model))
    suffix = target.suffix.lower()
    count = arguments.count or (64 if suffix == ".png" else 1000)
    if suffix == ".png" and count > _MOST_IN_A_PNG:
        raise InputError(f"A PNG file holds {_MOST_IN_A_PNG:,} pictures at most. Write more to a .npy file.")
    if suffix == ".png":
        content = picture_grid_png(coder.scaled_pictures(model.sample_pictures(count, arguments.seed)))
    elif suffix == ".npy":
        np.save(file := io.BytesIO(), model.sample_pictures(count, arguments.seed))
        content = file.getvalue()
    else:
        dialect = model.options().dialect.for_writing(target)
        content = table_bytes(model.sample(count, arguments.seed), dialect, coder.fixed_decimals())
    write_atomically(target, content)
    print(f"Wrote {count:,} samples to {target}")
    return 0
