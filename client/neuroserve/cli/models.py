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
        lists = {"Labels": model.labels, "Inputs": model.inputs, "Methods": model.methods}
        for title, names in (*lists.items(), ("Columns", [c.name for c in model.columns])):
            if names:
                print(printable(f"{title}: {', '.join(names)}"))
        print()
        if model.quality:
            print_scores(model.quality)
