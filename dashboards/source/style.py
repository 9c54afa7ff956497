"""What colours, units and special values mean, on every panel alike."""

from collections.abc import Iterable
from dataclasses import dataclass

from grafana_foundation_sdk.builders.dashboard import ThresholdsConfig
from grafana_foundation_sdk.models import dashboard as model

GOOD, NOTE, WARN, BAD = "green", "blue", "orange", "red"
PLAIN, MUTED = "text", "#8e8e8e"
# Used for nothing else, so that unknown is never taken for good, bad or zero.
UNKNOWN = "purple"


@dataclass(frozen=True)
class Unit:
    name: str
    decimals: int | None = None


COUNT = Unit("locale", 0)
SECONDS = Unit("s")
PER_MINUTE = Unit("suffix:/min")
SHARE = Unit("percentunit", 0)
BYTES = Unit("bytes")
DOLLARS = Unit("currencyUSD", 2)
TEXT = Unit("string")


@dataclass(frozen=True)
class Meaning:
    """Words for a range of values."""

    between: tuple[float, float]
    text: str
    colour: str


# Thresholds: the base colour, then each colour with the value from which it applies.
Steps = tuple[str, *tuple[tuple[float, str], ...]]
NEUTRAL: Steps = (PLAIN,)


def thresholds(steps: Steps) -> ThresholdsConfig:
    rises = [model.Threshold(value, colour) for value, colour in steps[1:]]
    config = ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE)
    return config.steps([model.Threshold(None, steps[0]), *rises])


def mappings(meanings: Iterable[Meaning] = (), *, dash: str = "–") -> list[model.ValueMapping]:
    """The given words, `dash` for a figure that does not apply, and unknown for an absent one."""
    special = [
        (model.SpecialValueMatch.NULL, "unknown", UNKNOWN),
        (model.SpecialValueMatch.NA_N, dash, MUTED),
    ]
    result: list[model.ValueMapping] = [
        model.SpecialValueMap(
            model.DashboardSpecialValueMapOptions(match, model.ValueMappingResult(text, colour))
        )
        for match, text, colour in special
    ]
    for meaning in meanings:
        shown = model.ValueMappingResult(meaning.text, meaning.colour)
        result.append(model.RangeMap(model.DashboardRangeMapOptions(*meaning.between, shown)))
    return result


def properties(values: dict[str, object]) -> list[model.DynamicConfigValue]:
    """The properties of an override, less those that are `None`."""
    return [model.DynamicConfigValue(*item) for item in values.items() if item[1] is not None]
