import pytest

from workbench.files import parse_json, refuse_deep_yaml
from workbench.messages import UserError


@pytest.mark.parametrize("depth", [40, 900, 100_000])
def test_deep_nesting_is_refused(depth):
    text = '{"a":[' * depth + "]}" * depth
    with pytest.raises(ValueError, match="nested more than"):
        parse_json(text)
    with pytest.raises(UserError, match=r"x\.yaml is nested"):
        refuse_deep_yaml(text, "x.yaml")


def test_aliases_count_as_what_they_stand_for():
    def chain(width, length):
        lines = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * width)}]" for n in range(length))
        return "\n".join(["a0: &a0 [1]", *lines])

    refuse_deep_yaml(chain(2, 5), "x")
    for text in chain(9, 9), chain(1, 50), "a: &a [*a]":
        with pytest.raises(UserError):
            refuse_deep_yaml(text, "x")
