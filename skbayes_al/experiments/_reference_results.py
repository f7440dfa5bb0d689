"""Published results for the protocols. The thesis's are read from its plots."""

NOTE = (
    "The thesis is Mario Becerra's MSc thesis (ITAM). Its figures are read off its "
    "plots, so allow about 10% on a label count."
)

# protocol -> source -> arm -> labels to 90% and to 95%
LABELS = {
    "mnist": {
        "thesis": {
            "variation_ratios": (200, 360),
            "bald": (230, 380),
            "entropy": (250, 460),
            "random": (290, 780),
        },
        "Gal et al. (2017)": {
            "variation_ratios": (120, 295),
            "bald": (145, 335),
            "entropy": (165, 355),
            "mean_std": (230, 695),
            "random": (255, 835),
        },
    }
}

ALL_ARMS = "all arms"

# protocol -> arm -> label count -> the thesis's accuracy in percent
ACCURACY: dict[str, dict[str, dict[int, float]]] = {
    "mnist": {
        "variation_ratios": {500: 96.6, 1000: 98.2},
        "bald": {500: 96.1, 1000: 98.2},
        "entropy": {500: 95.6, 1000: 98.2},
        "random": {500: 93.5, 1000: 95.6},
    },
    "cats-dogs": {
        ALL_ARMS: {100: 55},
        "variation_ratios": {2600: 75.9},
        "random": {2600: 74.3},
    },
    "cifar10": {
        ALL_ARMS: {100: 25, 1100: 43, 2100: 50, 5100: 60, 10100: 69},
        "variation_ratios": {40100: 79.3},
        "random": {40100: 77.7},
    },
}
