"""Predict with a supervised run's ensemble, with uncertainties."""

import argparse

from erl.commands.flags import add_trust_flag, user_path
from erl.errors import InputError

_DIALECT = ("separator", "decimal", "encoding")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=user_path, metavar="RUN", help="A run folder, or a model's file.")
    add("data", type=user_path, metavar="FILE", help="Samples in the form of the training data.")
    add("--to", type=user_path, metavar="FILE", help="A CSV file. Default: predictions.csv beside the model.")
    add("--separator", help="Default: the comma, semicolon, tab or bar that the first row has.")
    for name in _DIALECT[1:]:
        add(f"--{name}", help="Default: as in the training data.")
    add_trust_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    from erl.data.loading import load_model
    from erl.deploy.model_data import data_file_of
    from erl.deploy.targets import beside, prepare_target
    from erl.tables import table_bytes
    from trackers.files import write_atomically

    model, source = load_model(arguments.source, trust=arguments.trust), arguments.source
    if not hasattr(model, "predict"):
        raise InputError(f"{source} holds a generator, which predicts nothing. Use `erl sample`.")
    given = {name: value for name in _DIALECT if (value := getattr(arguments, name)) is not None}
    target = arguments.to or beside(source, "predictions.csv")
    prepare_target(target, [".csv", ".tsv", ".txt"], arguments.data, data_file_of(model))
    predictions, dialect = model.predict_file(arguments.data, **given)
    write_atomically(target, table_bytes(predictions, dialect.for_writing(target)))
    print(f"Wrote {len(predictions):,} predictions to {target}")
    return 0
