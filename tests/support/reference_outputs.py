"""Records reference logits after `make weights`, for regression tests. The arguments are model names.

The ImageNet models' entries come from the program that trained them, which shares no code with Dynalens.
"""

import json
import sys
from pathlib import Path

import torch
from PIL import Image
from torchvision.transforms import functional as transforms

from dynalens.backend import load_model

DATA_DIRECTORY = Path(__file__).parents[1] / "data"
REFERENCE_FILE = DATA_DIRECTORY / "reference_outputs.json"


@torch.no_grad()
def compute_reference_logits(model):
    x = transforms.to_tensor(Image.open(DATA_DIRECTORY / "cat.png").convert("RGB"))[None, :, :, 30:150]
    return model(transforms.normalize(x, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))[0, :20].tolist()


if __name__ == "__main__":
    records = json.loads(REFERENCE_FILE.read_text())
    for name in sys.argv[1:]:
        model = load_model(name)
        records[name] = {
            "params": sum(parameter.numel() for parameter in model.parameters()),
            "logits": [round(logit, 4) for logit in compute_reference_logits(model)],
        }
    rows = (f"{json.dumps(name)}: {json.dumps(record)}" for name, record in sorted(records.items()))
    REFERENCE_FILE.write_text("{\n" + ",\n".join(rows) + "\n}\n")
