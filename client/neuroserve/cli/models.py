"""`neuroserve models`."""

from google.protobuf.json_format import MessageToJson

from neuroserve.cli import options
from neuroserve.cli.tables import print_scores, printable
from neuroserve.client import Client


def models(json: options.Json = False, server: options.Server = None) -> None:
    """List the server's models, with their measured quality."""
    with Client(server) as client:
        loaded = client.models()
    for model in loaded:
        if json:
            print(
                MessageToJson(
                    model,
                    preserving_proto_field_name=True,
                    always_print_fields_with_no_presence=True,
                    indent=None,
                )
            )
            continue
        print(printable(f"{model.name}, version {model.version}"))
        for title in ("labels", "inputs", "methods"):
            print(printable(f"{title.title()}: {', '.join(getattr(model, title))}"))
        print()
        if model.quality:
            print_scores(model.quality)
