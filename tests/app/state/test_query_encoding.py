from hypothesis import given, settings
from hypothesis import strategies as st

from dynalens.app.state.query_encoding import BoundedText, FloatRange, parse_query_values

TEXTS = st.text() | st.floats().map(str) | st.sampled_from(["0", "1", "1_0", "٣", "true", "none", "upload:1"])
DOMAINS = [range(3), [False, True], (0.5, 1.0), ["Auto", 16], {"Cat": "1", "Dog": "1"}, {"a b": 1}.keys()]


@given(
    st.lists(st.text() | st.sampled_from(["1", "2", "3", "nan", "inf", "1e9", "none", "upload"]), max_size=5)
)
def test_each_text_gives_a_valid_value_or_a_warning(texts):
    for domain, max_count in (range(1, 4), 2), (FloatRange(-1, 1), 1), ({"Cat": "1"}, 1):
        values, warnings = parse_query_values("name", texts, domain, max_count)
        assert all(value in domain for value in values)
        assert len(values) <= max_count
        assert len(values) + len(warnings) == len(set(texts) - ({"none"} if max_count > 1 else set()))


@settings(max_examples=200)
@given(
    st.lists(TEXTS, max_size=4),
    st.sampled_from([*DOMAINS, FloatRange(-1, 1), BoundedText(5)]),
    st.integers(1, 3),
)
def test_values_are_in_the_domain_and_warnings_are_short(texts, domain, max_count):
    values, warnings = parse_query_values("name", texts, domain, max_count)
    assert all(value in domain for value in values)
    assert len(values) <= max_count
    assert values or warnings or set(texts) <= {"none"}
    assert all(len(warning) < 200 and warning.endswith(".") for warning in warnings)
