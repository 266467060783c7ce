import pytest

from gpudoctor.base import files
from gpudoctor.base.errors import InputError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_is_the_same_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "f").write_bytes("gpus: é\r\n".encode(encoding))
    assert files.read_text(tmp_path / "f") == "gpus: é\n"


def test_a_file_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "f").open("wb") as file:
        file.truncate(files.MAX_BYTES + 1)
    with pytest.raises(InputError, match="64 MiB"):
        files.read_text(tmp_path / "f")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.yaml: No such file"):
        files.read_text(tmp_path / "absent.yaml")


@pytest.mark.parametrize("parse", [files.parse_json, files.parse_yaml])
@pytest.mark.parametrize("depth", [101, 50_000])
def test_deep_nesting_is_refused(parse, depth):
    with pytest.raises(InputError, match="100 levels"):
        parse("[" * depth + "]" * depth, "f")


@pytest.mark.parametrize("parse", [files.parse_json, files.parse_yaml])
def test_nesting_up_to_the_limit_is_read(parse):
    assert str(parse("[" * 100 + "]" * 100, "f")).count("[") == 100


def test_an_alias_bomb_is_refused():
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    with pytest.raises(InputError, match="aliases expand"):
        files.parse_yaml("\n".join(["a0: &a0 [x]", *levels]), "f")


def test_an_alias_inside_itself_is_refused():
    with pytest.raises(InputError, match="aliases expand"):
        files.parse_yaml("&a [*a]", "f")


def test_ordinary_anchors_are_read():
    assert files.parse_yaml("a: &x {k: 1}\nb: {<<: *x}", "f")["b"] == {"k": 1}


def test_broken_yaml_gives_its_line():
    with pytest.raises(InputError, match="f, line 2"):
        files.parse_yaml("a: 1\nb: c: d", "f")


@pytest.mark.parametrize("value", ["!!bool maybe", "!!timestamp soon", "!!int ''", "2020-13-45"])
def test_a_value_that_does_not_fit_its_type_is_refused(value):
    with pytest.raises(InputError, match="not valid YAML"):
        files.parse_yaml(f"a: {value}", "f")
