"""The Overconfidence lab: ReLU models are confident on out-of-distribution inputs; CEDA and ACET help."""

import streamlit as st

from dynalens.app.labs.layout import render_lab_header, render_lab_notes
from dynalens.app.labs.runner import run_lab
from dynalens.app.state.model_cache import load_model_by_name
from dynalens.app.state.query_params import Control
from dynalens.app.state.trace_cache import compute_cached
from dynalens.app.widgets.bound_inputs import render_seed_input, render_select_slider, render_toggle
from dynalens.app.widgets.chart import render_chart
from dynalens.app.widgets.image_selector import render_image_selectbox
from dynalens.app.widgets.job_progress import run_background_job
from dynalens.app.widgets.model_selector import get_model_styles
from dynalens.app.widgets.text import render_heading
from dynalens.backend.labs.overconfidence.ood_samples import TRAINING_METHODS
from dynalens.backend.labs.overconfidence.precomputed import (
    EVALUATION_SETS,
    OBJECT_MODEL_NAME,
    load_digit_model,
    load_overconfidence_results,
)
from dynalens.backend.labs.overconfidence.predictions import (
    PIXEL_SCALES,
    SATURATION_THRESHOLD,
    classify_synthetic_digits,
    compute_confidence_by_scale,
    count_saturated_models,
    predict_with_digit_models,
)
from dynalens.backend.labs.overconfidence.two_moons import train_two_moons
from dynalens.backend.models.registry import list_bundled_models
from dynalens.components.labs.overconfidence.charts import (
    plot_confidence_by_scale,
    plot_method_confidences,
    plot_ood_confidences,
    plot_predicted_labels,
)
from dynalens.components.labs.overconfidence.paper_comparison import (
    describe_paper_comparison,
    render_metrics_table,
)
from dynalens.components.labs.overconfidence.prediction_cards import (
    render_digit_model_predictions,
    render_house_number_predictions,
)
from dynalens.components.labs.overconfidence.styles import EVALUATION_SET_TITLES, METHOD_STYLES
from dynalens.components.labs.overconfidence.two_moons import (
    plot_decision_surface,
    render_surface_caption,
    render_zoom_player,
)

PART = Control("overconfidence", "part")
SEED = Control("overconfidence", "seed")
NOISE_LIMIT = Control("overconfidence", "noise")
ATTACK_RADIUS = Control("overconfidence", "radius")
CLIP = Control("overconfidence", "clip")
INCLUDE_IMAGENET = Control("overconfidence", "imagenet")
NOISE_LIMITS = 1.5, 3, 6
ATTACK_RADII = 0.02, 0.05, 0.1, 0.2
PAPERS = {"Hein et al., 2019": "1812.05720"}
PART_TITLES = {"fault": "The fault", "moons": "Two moons", "digits": "Two cures", "scale": "Scale your photo"}
INTRO_TEXT = (
    "A classifier has no way to say “none of these”. Far enough from its training data, a ReLU network "
    "becomes certain."
)


def render_page() -> None:
    match render_lab_header(
        "Overconfidence", INTRO_TEXT, PART, PART_TITLES, parts_with_image=("digits", "scale")
    ):
        case "fault":
            _render_ood_prediction_section()
        case "moons":
            _render_two_moons_section()
        case "digits":
            _render_digit_model_section()
        case "scale":
            _render_pixel_scale_section()


def _render_ood_prediction_section() -> None:
    results = load_overconfidence_results()
    ood_predictions = results.ood_predictions
    ood_confidences = ood_predictions.ood_confidences
    with st.container(horizontal=True, vertical_alignment="bottom"):
        render_heading(
            "A photo network reads house numbers",
            "Our ReLU network knows 20 dogs and objects. An honest answer to these drawn numbers is 5% for "
            "each.",
        )
        seed = render_seed_input(SEED)
    predictions = classify_synthetic_digits(load_model_by_name(OBJECT_MODEL_NAME), seed)
    st.html(render_house_number_predictions(predictions))
    left, right = st.columns(2, gap="medium")
    with left:
        render_heading(
            f"And {results.test_image_count:,} real ones",
            f"It is over 50% sure of {ood_confidences.compute_fraction_above(0.5):.0%} of them, and on "
            f"average {ood_confidences.mean:.0%} sure, against "
            f"{ood_predictions.in_distribution_confidences.mean:.0%} for its own test photos.",
        )
        figure = plot_ood_confidences(ood_predictions)
        render_chart(figure, "misnaming", "Confidence on house numbers and on photos")
    with right:
        render_heading(
            "What it calls them", "Street View house numbers (SVHN, Netzer et al.), in a stored run."
        )
        figure = plot_predicted_labels(ood_predictions)
        render_chart(figure, "misnames", "The commonest names given to house numbers")
    render_lab_notes(
        "Softmax shares 100% among the classes that the network knows, and confidence is the largest share. "
        "Training only ever shows pictures of those classes, so nothing teaches the network what to say of "
        "any other. This one was trained with label smoothing, which lowers all its confidences.",
        r"\text{confidence}(x) = \max_k \frac{e^{f_k(x)}}{\sum_l e^{f_l(x)}}",
        PAPERS,
        "Could you reject the house numbers by refusing every answer below some confidence?",
        "Not cleanly. A threshold that keeps 95% of the network's own photos also lets "
        f"{ood_confidences.fpr95:.0%} of the house numbers through. That share is called FPR@95.",
    )


def _render_two_moons_section() -> None:
    with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
        noise_limit = render_select_slider(
            "The noise fills a square of", NOISE_LIMIT, NOISE_LIMITS, 1.5, "±{:g}".format
        )
        attack_radius = render_select_slider("ACET's attack reaches ε =", ATTACK_RADIUS, ATTACK_RADII, 0.05)
        seed = render_seed_input(SEED)
    result = run_lab("Training three networks", train_two_moons, noise_limit, attack_radius, seed)
    if result is not None:
        render_heading(
            "Zoom out with the slider",
            "Strong colour is confidence, and white is “I don't know”. CEDA and ACET are two cures: each "
            "also learns to be unsure of noise, which fell inside the dashed square.",
        )
        with st.container():  # the player is sticky within this container
            st.html(render_zoom_player())
            for column, method in zip(st.columns(len(TRAINING_METHODS)), TRAINING_METHODS, strict=True):
                with column:
                    st.html(render_surface_caption(result, method))
                    alt_text = f"{METHOD_STYLES[method].label}: the answer at each point of the plane"
                    render_chart(plot_decision_surface(result, method), f"moons_{method}", alt_text)
    render_lab_notes(
        "CEDA adds random points $z$ to training, and punishes confidence on them. ACET first moves each "
        "one, by a few steps of gradient ascent (PGD), to the spot within $\\varepsilon$ where the network "
        "is surest. All three networks start from the same weights.",
        r"\text{penalty} = \max_{\|u - z\|_\infty \le \varepsilon} \log \max_k p_k(u)",
        PAPERS,
        "Zoom all the way out. Does either cure last? Does a larger square of noise change that?",
        "No. They teach doubt only where the noise fell. Farther out each network is linear in each "
        "direction, so any gap between its two scores keeps growing, and more noise only moves the edge. A "
        "wedge stays white only where that gap is all but zero, as when a whole layer is switched off.",
    )


def _render_digit_model_section() -> None:
    results = load_overconfidence_results()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        render_heading(
            "Three digit readers, and four questions",
            "Only the first picture is a digit, so the honest answer to the others is 10% sure.",
        )
        selected_image, _ = render_image_selectbox()
        seed = render_seed_input(SEED)
    predictions = compute_cached(
        "digit_predictions",
        (selected_image, seed),
        lambda: predict_with_digit_models(selected_image.image, seed),
    )
    for column, method in zip(st.columns(len(TRAINING_METHODS), gap="medium"), TRAINING_METHODS, strict=True):
        column.html(render_digit_model_predictions(method, predictions[method]))
    render_heading(
        f"The same questions, up to {results.test_image_count:,} times each",
        "A good network is at the right for digits, and at the left for all else.",
    )
    for column, set_name in zip(st.columns(len(EVALUATION_SETS)), EVALUATION_SETS, strict=True):
        title = EVALUATION_SET_TITLES[set_name]
        with column:
            render_chart(
                plot_method_confidences(results, set_name),
                f"spread_{set_name}",
                f"Confidence on {title.lower()}",
                title=f'<b class="dl-panel-title">{title}</b>',
            )
    render_heading(
        "Ours, with the paper's in brackets",
        "AUROC is 1 if confidence always ranks a digit above an out-of-distribution picture, and 0.5 if it "
        "is no guide. FPR@95 is the share of such pictures that pass a threshold which keeps 95% of digits. "
        f"Ours is one small network a method, trained on {results.training_image_count:,} digits. The "
        "paper's are ResNets trained on all of SVHN, and its other photos are CIFAR-10.",
    )
    st.markdown(describe_paper_comparison(results))
    st.html(render_metrics_table(results))
    ceda_confidences = results.methods["ceda"].confidences
    render_lab_notes(
        "CEDA adds pictures of blurred noise $z$ to training, and punishes confidence on them. ACET punishes "
        "the worst case instead: gradient ascent (PGD) moves each pixel by up to 0.3 of its range, to make "
        "the network as sure as it can. The paper punishes $\\log p$, whose gradient vanishes once the "
        "attack reaches certainty, so we punish the log-odds. The stored adversarial noise is the better of "
        "two 200-step attacks, from a random start and from grey.",
        r"\begin{aligned} &L(u) = \max_k \log \frac{p_k(u)}{1 - p_k(u)} \\ &\text{CEDA: } L(z) \qquad "
        r"\text{ACET: } \max_{\|u - z\|_\infty \le 0.3} L(u) \end{aligned}",
        PAPERS,
        "CEDA is unsure of noise. Has it learned what a digit is not? Try your own photos.",
        f"Only in part. Its mean confidence is {ceda_confidences['noise'].mean:.0%} on noise, but "
        f"{ceda_confidences['photos'].mean:.0%} on photos and {ceda_confidences['adversarial'].mean:.0%} "
        "once the noise is turned against it.",
    )


def _render_pixel_scale_section() -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        selected_image, _ = render_image_selectbox()
        clip = render_toggle("Clip at white", CLIP, False)
        include_imagenet = render_toggle("Add the ImageNet networks (14 MB, once)", INCLUDE_IMAGENET, False)
    model_names = [
        name for name, card in list_bundled_models().items() if include_imagenet or not card.pretrained_base
    ]
    models = {name: load_model_by_name(name) for name in model_names}
    models |= {method: load_digit_model(method) for method in TRAINING_METHODS}
    confidences = run_background_job(
        "confidence_by_scale",
        (selected_image, clip, include_imagenet),
        "Scaling the photo",
        lambda job: compute_confidence_by_scale(
            models, selected_image.image, clip=clip, progress=job.track_progress
        ),
    )
    if confidences is not None:
        left, right = st.columns([2, 1], gap="medium")
        with left:
            curves = [confidences[name] for name in model_names]
            render_heading(
                "Multiply every pixel by α",
                f"At α = {PIXEL_SCALES[-1]:,}, {count_saturated_models(curves)} of the {len(curves)} photo "
                f"networks are at least {SATURATION_THRESHOLD:.1%} sure.",
            )
            figure = plot_confidence_by_scale(get_model_styles(model_names), curves)
            render_chart(figure, "scaled_photos", "The photo networks' confidence against α")
        with right:
            render_heading(
                "The digit readers",
                "Neither cure was trained this far out. A flat 10% means that a whole layer is off.",
            )
            figure = plot_confidence_by_scale(
                [METHOD_STYLES[method] for method in TRAINING_METHODS],
                [confidences[method] for method in TRAINING_METHODS],
            )
            render_chart(figure, "scaled_digits", "The digit networks' confidence against α")
    render_lab_notes(
        "A ReLU network is linear in pieces, and a ray from the origin stays in one last piece for ever. "
        "There the gaps between class scores grow in step with α, so for almost every picture softmax "
        "tends to certainty, however the network was trained. Swish and Mish approach ReLU for large "
        "inputs, and are no cure.",
        r"\lim_{\alpha \to \infty} \max_k\, p_k(\alpha x) = 1",
        PAPERS,
        "Which networks escape, and why? Add the ImageNet ones to find more.",
        "Those whose features are bounded. FRN divides each map by its own size, which cancels α, and the "
        "ImageNet networks cap their activations at 6. Their confidence need not rise, nor end at an honest "
        "value. DY-ReLU-C is not linear in pieces: its spatial softmax shuts off nearly every position. "
        "With **Clip at white** the picture itself stops changing, so every network levels off.",
    )
