"""`fastbody info`."""

import json
from typing import Annotated

import typer

import fastbody
from fastbody_cli.options import Dataset


def info(
    dataset: Dataset,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with all settings.")] = False,
) -> None:
    """Check a dataset and describe what it holds."""
    summary = fastbody.open_dataset(dataset).summary()
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    settings = summary["settings"]
    print(
        f"{dataset}: complete, format {settings['format_version']}, "
        f"{summary['bytes'] / 1e6:,.1f} MB\n"
        f"meshes {summary['meshes']:,}, images {summary['images']:,}, "
        f"women {summary['women']:,}, men {summary['men']:,}\n"
        f"seed {settings['seed']}, body model {settings['body_model']} "
        f"({settings['body_model_hash'][:12]}), made on {settings['device']} "
        f"by fastbody {settings['fastbody_version']}\n"
    )
    for name, array in summary["arrays"].items():
        print(f"{name:<12}{array['dtype']:<9}{' x '.join(map(str, array['shape']))}")
    print(f"\n{'metres':<22}{'mean':>7}{'sd':>7}{'min':>7}{'max':>7}")
    for name, statistics in summary["dimensions_m"].items():
        print(f"{name:<22}" + "".join(f"{value:7.3f}" for value in statistics.values()))
