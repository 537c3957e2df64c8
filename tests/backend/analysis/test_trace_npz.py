import numpy as np
import pytest

from dynalens.backend import trace


@pytest.mark.parametrize(
    ("model_name", "layer_name", "extra_keys"),
    [
        ("dyrelu_c", "bn1.act", {"slopes", "intercepts", "spatial"}),
        ("sk", "blocks.0.0.conv_dw", {"attention", "branch_inputs", "kernel_sizes"}),
        ("frn_tlu", "bn1.act", {"thresholds"}),
    ],
)
def test_save_writes_documented_keys(model_name, layer_name, extra_keys, tmp_path, get_model, cat_image):
    result = trace(get_model(model_name), cat_image)
    result.save(tmp_path / "trace")
    with np.load(tmp_path / "trace") as file:
        assert file["format_version"] == 1
        assert file["names"].tolist() == [layer.name for layer in result.layers]
        assert file["top_labels"][0] == result.predictions[0].label
        assert file["kinds"][1] == result.layers[1].kind
        np.testing.assert_array_equal(file["picture"], result.picture)
        np.testing.assert_array_equal(file["logits"], result.logits)
        layer_keys = {key.partition("/")[2] for key in file if key.startswith(f"{layer_name}/")}
        assert layer_keys == extra_keys | {"input_maps", "output_maps"}
        for key in layer_keys:
            np.testing.assert_array_equal(file[f"{layer_name}/{key}"], getattr(result[layer_name], key))
