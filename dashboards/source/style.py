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


def _shade(colour: str, filled: bool) -> str:
    """White text needs a darker background than the colours that suit text and lines."""
    return f"dark-{colour}" if filled and colour in (GOOD, NOTE, WARN, BAD, UNKNOWN) else colour


def thresholds(steps: Steps, *, filled: bool = False) -> ThresholdsConfig:
    rises = [(None, steps[0]), *steps[1:]]
    config = ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE)
    return config.steps([model.Threshold(value, _shade(colour, filled)) for value, colour in rises])


def mappings(
    meanings: Iterable[Meaning] = (), *, dash: str = "–", filled: bool = False
) -> list[model.ValueMapping]:
    """Unknown for an absent figure, `dash` for one that does not apply, then the given words."""

    def shown(text: str, colour: str) -> model.ValueMappingResult:
        return model.ValueMappingResult(text, _shade(colour, filled))

    def special(match: model.SpecialValueMatch, text: str, colour: str) -> model.ValueMapping:
        options = model.DashboardSpecialValueMapOptions(match, shown(text, colour))
        return model.SpecialValueMap(options)

    def words(meaning: Meaning) -> model.ValueMapping:
        result = shown(meaning.text, meaning.colour)
        return model.RangeMap(model.DashboardRangeMapOptions(*meaning.between, result))

    return [
        special(model.SpecialValueMatch.NULL, "unknown", UNKNOWN),
        special(model.SpecialValueMatch.NA_N, dash, MUTED),
        *map(words, meanings),
    ]


def properties(values: dict[str, object]) -> list[model.DynamicConfigValue]:
    """The properties of an override, less those that are `None`."""
    return [model.DynamicConfigValue(*item) for item in values.items() if item[1] is not None]
