"""`fastbody info`."""

import json
import textwrap
from typing import Annotated, Any

import typer

import fastbody

COMPOSITIONS = {
    "simulated": "lean, fat and bone masses are SIMULATED from a model of NHANES, not measured",
    "from the table": "lean, fat and bone masses are the table's own",
}


def info(
    dataset: Annotated[
        str, typer.Argument(help="A dataset from `synth`, or a .zarr table from `features`.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with all settings.")] = False,
    scene: Annotated[bool, typer.Option("--scene", help="Print its scene, as TOML.")] = False,
) -> None:
    """Check a dataset and describe what it holds."""
    from fastbody.datasets.tables import table_attributes

    if scene:
        from fastbody.datasets.models import scene_of

        print(scene_of(fastbody.open_dataset(dataset)).toml(), end="")
        return
    is_table = table_attributes(dataset) is not None
    summary = _table_summary(dataset) if is_table else fastbody.open_dataset(dataset).summary()
    if as_json:
        print(json.dumps(summary, indent=2))
    elif is_table:
        _print_table(summary)
    else:
        _print_dataset(summary)


def _print_dataset(summary: dict[str, Any]) -> None:
    from fastbody.scans.names import FEATURES

    settings, columns = summary["settings"], summary["columns"]
    size = f", {summary['bytes'] / 1e6:,.1f} MB" if summary["bytes"] else ""
    print(
        f"{summary['path']}: complete, format {settings['format_version']}{size}\n"
        f"meshes {summary['meshes']:,}, images {summary['images']:,}, "
        f"women {summary['women']:,}, men {summary['men']:,}\n"
        f"seed {settings['seed']}, body model {settings['body_model']} "
        f"({settings['body_model_hash'][:12]}), made on {settings['device']} "
        f"by fastbody {settings['fastbody_version']}\n"
        f"population {settings['population']}"
    )
    if fitted := settings.get("fitted_measures"):
        _print_list("fitted to a table's", fitted)
        rows = summary["unmatched_rows"]
        _print_list(f"rows that no body matches ({len(rows):,}):", rows[:50] or ["none"])
    if settings["composition"]:
        print(COMPOSITIONS[settings["composition"]])
    print()
    for name, array in summary["arrays"].items():
        if name not in columns:
            print(f"{name:<12}{array['dtype']:<9}{' x '.join(map(str, array['shape']))}")
    if columns:
        labels = [name for name in columns if name not in FEATURES]
        _print_list(
            "\nonce a subject:", labels + [f"{len(FEATURES)} descriptors"] * settings["features"]
        )
    print(f"\n{'metres':<22}{'mean':>7}{'sd':>7}{'min':>7}{'max':>7}")
    for name, statistics in summary["dimensions_m"].items():
        print(f"{name:<22}" + "".join(f"{value:7.3f}" for value in statistics.values()))


def _table_summary(path: str) -> dict[str, Any]:
    from fastbody.datasets.tables import open_table
    from fastbody.scans.names import FEATURES, FINDINGS, MEASURES, OK

    table = open_table(path)
    good, own = table[table["status"] == OK], {"scan", "status", *FINDINGS, *FEATURES, *MEASURES}
    return {
        "path": str(path),
        "scans": len(table),
        "ok": len(good),
        "failed": len(table) - len(good),
        "units": good["units"].value_counts().to_dict(),
        "columns": len(table.columns),
        "labels": [name for name in table if name not in own],
        "settings": table.attrs,
    }


def _print_table(summary: dict[str, Any]) -> None:
    settings = summary["settings"]
    print(
        f"{summary['path']}: a table of {summary['columns']:,} columns, "
        f"format {settings['format_version']}, made by fastbody {settings['fastbody_version']}\n"
        f"scans {summary['scans']:,}, ok {summary['ok']:,}, failed {summary['failed']:,}"
    )
    _print_list("units:", [f"{unit} {n:,}" for unit, n in summary["units"].items()] or ["none"])
    _print_list("labels:", summary["labels"] or ["none"])


def _print_list(title: str, items: list[Any]) -> None:
    text = f"{title} {', '.join(map(str, items))}"
    print(textwrap.fill(text, 100, subsequent_indent="  ", replace_whitespace=False))
