from harness import Parameter, Range
from harness.search.config import SearchConfig
from harness.search.samplers import TPESampler

SPACE = {"rate": Parameter(0.5, Range(0.1, 1)), "size": Parameter(2, (1, 2, 3))}
DEFAULTS = {"rate": 0.5, "size": 2}
SUGGESTIONS = [{"rate": 0.2, "size": 3}, {"rate": 0.9, "unknown": 1}]


def build_config(**settings):
    return SearchConfig.from_space(SPACE, settings, "tpe", prune=True)


def test_tpe_proposes_the_defaults_and_the_suggestions_before_random_configurations():
    sampler = TPESampler(build_config(), SUGGESTIONS, [])
    *proposals, random_proposal = map(sampler.ask, range(4))
    assert proposals == [DEFAULTS, {"rate": 0.2, "size": 3}, {"rate": 0.9, "size": 2}]
    assert random_proposal not in proposals


def test_user_settings_override_suggestions_and_duplicates_are_dropped():
    config = build_config(rate={"low": 0.1, "high": 0.6}, size=1)
    expected = [{"rate": 0.5, "size": 1}, {"rate": 0.2, "size": 1}]
    assert config.list_starting_configs(SUGGESTIONS) == expected
