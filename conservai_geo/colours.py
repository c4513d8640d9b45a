"""The colours of every map.

A ramp darkens steadily from one end to the other, so it reads in grey and with any colour vision.
Change runs from orange to blue, which red-green colour blindness keeps apart.
"""

RAMPS = {
    "habitat": ("#fcf6e1", "#ecdba2", "#bfcb7b", "#7bb26c", "#2f8662", "#073f3b"),
    "feature": ("#fbfadf", "#d3e8a8", "#8fc782", "#41985b", "#0f5a33"),
    "water": ("#f4f8fb", "#c3dcec", "#7cb4d6", "#3a7fb8", "#123f7a"),
    "connectivity": ("#fbfbe3", "#c9e6c3", "#7cc6c0", "#3a98bb", "#2a5ea3", "#16215c"),
    "biodiversity": ("#fdf3e7", "#f8c9b4", "#ec8fa0", "#c2559a", "#7d2a87", "#3b1257"),
    "current": ("#fdf8e0", "#f8cf7e", "#ee8d4f", "#c1404f", "#5c1347"),
    "resistance": ("#faf7f0", "#e3cfae", "#bf9a6b", "#86603c", "#3f2a1a"),
    "uncertainty": ("#f8f7fb", "#d3d1e7", "#a39fca", "#7161a8", "#3c1f73"),
    "grey": ("#f9fafc", "#d5dce6", "#a2aec0", "#707e94", "#434e61"),
}
LOSS, GAIN = "#b3500a", "#1c5a9e"
NO_CHANGE = "#f6f5f2"
UNCONFIRMED = "#c9a0dc"
CHANGE = ("#7f3305", "#d1721f", "#f4c48f", NO_CHANGE, "#a9cbe3", "#4a8cc2", "#143f7a")
# For classes that have no order. They stay apart with any colour vision.
CLASSES = (NO_CHANGE, "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288")
NO_DATA = "#c9c9c9"
INK = "#22282b"
