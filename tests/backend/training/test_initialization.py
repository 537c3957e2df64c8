import torch

from tests.support.training import create_cpu_experiment


def test_variants_start_as_same_function(color_directory):
    experiment = create_cpu_experiment(color_directory, image_size=32)
    models = [
        experiment.initialize_model(variant, seed).model.train()
        for variant, seed in [("relu", 0), ("dyrelu_b", 0), ("sk", 0), ("relu", 1)]
    ]
    batch = torch.randn(8, 3, 64, 64)

    def compute_logits(model):
        torch.manual_seed(0)  # selects the same dropout mask
        return model(batch)

    expected, dyrelu_logits, sk_logits, reseeded_logits = map(compute_logits, models)
    torch.testing.assert_close(dyrelu_logits, expected, atol=0.01, rtol=0)
    torch.testing.assert_close(sk_logits, expected, atol=0.01, rtol=0)
    assert not torch.allclose(reseeded_logits, expected, atol=0.01)


def test_relu_variant_keeps_relu6_of_base(color_directory):
    experiment = create_cpu_experiment(
        color_directory, base="timm:mobilenetv2_035", scratch=True, image_size=32
    )
    initialized = experiment.initialize_model("relu", 0)
    assert (initialized.variant, initialized.grafts) == ("relu6", ())
