"""`dynalens models`."""

import json

from dynalens.app.cli.options import JsonOption
from dynalens.app.cli.output import print_table
from dynalens.backend.models.registry import list_bundled_models


def print_models(as_json: JsonOption = False) -> None:
    """List the bundled pretrained models."""
    rows = [
        {
            "name": name,
            "title": card.title,
            "params": card.params,
            "macs": card.macs,
            "top1": card.score.top1 if card.score else None,
            "scored_on": card.score.dataset if card.score else None,
            "classes": len(card.classes),
            "downloads_base": card.pretrained_base,
        }
        for name, card in list_bundled_models().items()
    ]
    if as_json:
        print(json.dumps(rows))
        return
    print_table(
        ["Name", "Classes", "Parameters", "Multiply-adds", "Top-1"],
        [
            [row["name"], row["classes"], f"{row['params']:,}", f"{row['macs']:,}", f"{row['top1']:.1f}%"]
            for row in rows
        ],
    )
    print("The two families were scored on different photos. The Compare page says what the scores can show.")
